"""Statistics, as pure functions on arrays. SciPy is imported on use, to keep it out of the server's start-up."""
