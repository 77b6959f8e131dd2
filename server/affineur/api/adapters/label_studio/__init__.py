"""Affineur as Label Studio's ML backend and webhook."""
