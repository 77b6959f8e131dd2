"""Labelled texts -> the best bundle that can be made of them. docs/build.md explains the method."""
