"""Checks of the Python API's arguments. Over HTTP and on the command line, their types are checked earlier."""

import reprlib
from numbers import Integral, Real

from affineur.errors import InputError


def check_integer(name: str, value: object, minimum: int = 1) -> None:
    """Raise an `InputError` unless the argument is an integer of at least `minimum`."""
    if type(value) is int and value >= minimum:  # the usual case, which spares the slow check against Integral
        return
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{name} must be an integer of at least {minimum}, not {reprlib.repr(value)}.")


def check_share(name: str, value: object) -> None:
    """Raise an `InputError` unless the argument is a number from 0 to 1."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"{name} must be a number from 0 to 1, not {reprlib.repr(value)}.")


def check_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    """Raise an `InputError` unless the argument is one of the choices."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {name} {reprlib.repr(value)}. Choose one of: {', '.join(choices)}.")
