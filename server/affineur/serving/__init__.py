"""The life of a server's models: loading, reloading, settings and logs. Nothing here knows HTTP."""
