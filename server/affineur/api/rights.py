"""The right that each route needs. A route declares it with `@needs`, and one that does not is closed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from re import Pattern
from typing import Any, Literal

from fastapi.routing import iter_route_contexts
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute

Right = Literal["classify", "annotate", "admin"]
Need = Right | Literal["nothing", "any key"]

RIGHTS: tuple[Right, ...] = ("classify", "annotate", "admin")


def needs[Endpoint: Callable[..., Any]](need: Need) -> Callable[[Endpoint], Endpoint]:
    """Declare what a caller of the decorated route must hold."""

    def declare(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["need"] = need
        return endpoint

    return declare


@dataclass(frozen=True)
class _Rule:
    pattern: Pattern[str]
    methods: frozenset[str]
    need: Need | None


class RouteRights:
    """What the routes declare, in the router's order, so that a request can be refused before it is routed."""

    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._rules = [
            _Rule(route.path_regex, _with_head(route.methods or set()), getattr(route.endpoint, "need", None))
            for route in iter_route_contexts(routes)
        ]
        self._known: dict[tuple[str, str], Need] = {}  # by method and path
        self._declared_paths = {route.path for route in iter_route_contexts(routes)}

    def need(self, method: str, path: str) -> Need:
        """Return what the request's route needs. Raise a 404 or a 405 if there is none, and a 403 if it is closed."""
        need = self._known.get((method, path))
        if need is None:
            need = self._match(method, path)
            if path in self._declared_paths:  # callers can make up any number of other paths
                self._known[method, path] = need
        return need

    def _match(self, method: str, path: str) -> Need:
        rules = self._at(path) or self._at(path.rstrip("/"))  # the router redirects a final slash
        if not rules:
            raise HTTPException(404)
        rule = next((rule for rule in rules if method in rule.methods), None)
        if rule is None:
            allowed = sorted({name for rule in rules for name in rule.methods})
            raise HTTPException(405, headers={"Allow": ", ".join(allowed)})
        if rule.need is None:
            raise HTTPException(403, "This route is closed, since it declares no right with @needs.")
        return rule.need

    def _at(self, path: str) -> list[_Rule]:
        return [rule for rule in self._rules if rule.pattern.match(path)]


def _with_head(methods: set[str]) -> frozenset[str]:
    """FastAPI answers HEAD with a GET route."""
    return frozenset(methods | {"HEAD"} if "GET" in methods else methods)
