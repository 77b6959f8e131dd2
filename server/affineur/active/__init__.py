"""Active learning: which texts are most worth labelling. Pure functions on arrays."""
