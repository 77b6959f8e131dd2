"""What the parts of a manifest are made of."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

FileName = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*$")]

StageId = str
"""The name of a stage or of an exit, such as `layer-3` or `student`.

Format 1 stores none: there, the id is the number of layers, and is left out again when the manifest is written.
"""


class Record(BaseModel):
    """A part of the manifest. An unknown field is refused, since ignoring it could give wrong answers."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="forbid")


def added(default: Any) -> Any:
    """Declare a field that format 1 lacks. It is left out while it has its default, so older versions do not change."""
    return Field(default, exclude_if=lambda value: value == default)
