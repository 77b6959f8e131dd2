"""Classifying and ranking whole files, in bounded memory."""
