"""Changing the model."""

from fastapi import APIRouter, Request
from pydantic import BaseModel

from affineur.api.errors import documented
from affineur.api.request_io import service_of
from affineur.api.rights import needs

router = APIRouter(prefix="/v1/admin", tags=["admin"])


class Reloaded(BaseModel):
    """The versions that are served after and before the reload. They are equal if the bundle had not changed."""

    model: str
    previous: str


@router.post("/reload", responses=documented(409))
@needs("admin")
def reload(request: Request) -> Reloaded:
    """Load the bundle at the served path beside the current one, then swap it in. If it is refused, nothing changes."""
    service = service_of(request)
    previous = service.classifier.version
    service.reload()
    return Reloaded(model=service.classifier.version, previous=previous)
