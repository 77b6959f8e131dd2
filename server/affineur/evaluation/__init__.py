"""A bundle on labelled texts: calibrating it, measuring it, and reporting on it."""
