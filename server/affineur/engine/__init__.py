"""Texts -> token ids -> packed batches -> logits and vectors. Nothing here knows HTTP or calibration."""
