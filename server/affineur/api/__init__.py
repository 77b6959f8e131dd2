"""The HTTP server: middleware, then routes and adapters, which share one `Service`."""
