"""One module for each file format. `detection` chooses among them."""
