"""`affineur serve`, whose options are the fields of `Settings`."""

from dataclasses import MISSING, Field, fields
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer

from affineur.cli.options import DeviceOption, PortOption, ThreadsOption
from affineur.cli.queue import CapacityOption, DbOption, QueueOption
from affineur.serving.settings import Settings

SHARED_OPTIONS = {
    "port": PortOption,
    "device": DeviceOption,
    "threads": ThreadsOption,
    "db": DbOption,
    "queue": QueueOption,
    "capacity": CapacityOption,
}


def serve(**options: Any) -> None:
    """Serve a bundle over HTTP."""
    from affineur.api.server import run

    run(Settings(**options))


def _parameter(setting: Field[Any]) -> Parameter:
    """Describe a setting as typer expects a command's parameter. One with no default is an argument."""
    required = setting.default is MISSING
    declare = typer.Argument if required else typer.Option
    declaration = declare(envvar=f"AFFINEUR_{setting.name.upper()}", **setting.metadata)
    return Parameter(
        setting.name,
        Parameter.KEYWORD_ONLY,
        default=Parameter.empty if required else setting.default,
        annotation=SHARED_OPTIONS.get(setting.name, Annotated[setting.type, declaration]),
    )


# Typer cannot take its options from a dataclass, but it reads this signature.
vars(serve)["__signature__"] = Signature([_parameter(setting) for setting in fields(Settings)])
