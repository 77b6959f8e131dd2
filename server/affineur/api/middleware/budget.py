"""A bound on the memory that requests in progress hold together."""


class Budget:
    """A number of bytes to share. Only the event loop uses it, so it needs no lock.

    Attributes:
        held: The bytes in use. A request adds its own, and takes them off when it is done.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self.held = 0

    def fits(self, size: int) -> bool:
        """Say whether that much more may be held. A lone request always fits, or it could never succeed."""
        return not self.held or self.held + size <= self._limit
