"""The queue's database: its tables, its migrations, and one module for the SQL of each concern.

A function that takes a `Transaction` works inside it, and never commits.
"""
