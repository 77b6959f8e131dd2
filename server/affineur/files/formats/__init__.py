"""One module for each file format. A reader returns a `Table`, and `detection` chooses among the readers."""
