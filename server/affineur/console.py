"""Messages for people. Progress and remarks go to standard error, so that standard output stays machine-readable."""

from collections.abc import Iterable
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress


def plural(count: int, noun: str, nouns: str | None = None) -> str:
    """Return "1 text" or "1,200 texts". Give `nouns` where the plural is not `noun` and an s."""
    if count == 1:
        return f"1 {noun}"
    return f"{count:,} {nouns or noun + 's'}"


def listing(names: Iterable[str], limit: int = 100) -> str:
    """Quote names for a message, which stays short even when they turn out to be whole texts."""
    quoted = [repr(name if len(name) <= 60 else name[:60] + "…") for name in names]
    shown = ", ".join(quoted[:limit])
    return shown if len(quoted) <= limit else f"{shown} and {len(quoted) - limit:,} more"


@cache
def console() -> Console:
    """Return the console on standard error. Rich is imported here, as a program that only classifies needs none."""
    from rich.console import Console

    return Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def note(message: str) -> None:
    """Print a remark on standard error."""
    console().print(message)


def progress_bar() -> Progress:
    """Return a bar that shows on a terminal only, and disappears when done."""
    from rich.progress import Progress, TimeElapsedColumn

    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    hidden = not console().is_terminal
    return Progress(*columns, console=console(), transient=True, disable=hidden, redirect_stdout=False)
