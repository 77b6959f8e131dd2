"""Affineur's own routes, with one module for each resource."""
