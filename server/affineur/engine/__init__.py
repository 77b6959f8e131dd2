"""Texts -> token ids -> packed batches -> logits -> results. Nothing here knows HTTP, files or the queue."""
