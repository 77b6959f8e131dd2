"""What every request passes through, with one job in each module. `create_app` gives the order.

They are plain ASGI, since they run around each classification, where a few microseconds show in the throughput.
"""
