"""`affineur bench`: bundles and their peers, timed in turns on the same texts and cores."""
