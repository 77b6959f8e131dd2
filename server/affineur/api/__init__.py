"""The HTTP service: one router for each protocol, over a `Service` that knows none."""
