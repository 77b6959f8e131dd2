"""What every request passes through, with one job in each module. `create_app` gives the order.

They are plain ASGI, since they run around each classification, which can take less than 200 microseconds in all.
"""
