"""Measurements of a real server at work: under long or excessive load, and with a large annotation queue."""
