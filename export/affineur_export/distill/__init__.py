"""The student: a small model that imitates the encoder, so that easy texts leave before any layer has run."""
