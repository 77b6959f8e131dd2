"""Annotation replayed on labelled data, to measure what a label is worth under each strategy."""
