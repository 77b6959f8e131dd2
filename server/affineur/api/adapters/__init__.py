"""Other programs' protocols, answered by the same classifier and the same queue."""
