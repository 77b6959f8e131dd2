"""The annotation queue: a pool of texts, leases on them, and the labels that annotators give. Nothing here knows HTTP.

A server uses `worker`, which opens a `service`. Commands use `offline`. All the SQL is in `store`.
"""
