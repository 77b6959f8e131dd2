"""A bound on the memory that requests in progress hold together."""


class Budget:
    """Bytes, by the number of the request that holds them. Only the event loop uses it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._held: dict[int, int] = {}

    def fits(self, size: int) -> bool:
        """Say whether that much more may be held. A lone request always fits, or it could never succeed."""
        return not self._held or sum(self._held.values()) + size <= self._limit

    def hold(self, request: int, size: int) -> None:
        self._held[request] = self._held.get(request, 0) + size

    def release(self, request: int) -> None:
        self._held.pop(request, None)
