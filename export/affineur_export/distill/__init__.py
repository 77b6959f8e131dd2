"""Adaptive depth: small heads that imitate the full model, so that easy texts can leave early."""
