"""Checks of the Python API's arguments. Over HTTP and on the command line, their types are checked earlier."""

import reprlib
from numbers import Integral

from affineur.errors import InputError


def check_integer(name: str, value: object, minimum: int = 1) -> None:
    if type(value) is int and value >= minimum:  # the usual case, which spares the slow check against Integral
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {reprlib.repr(value)}.")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {reprlib.repr(value)}. Choose one of: {', '.join(choices)}.")
