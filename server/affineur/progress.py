"""Progress and remarks, on standard error so that standard output stays machine-readable."""

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)


def note(message: str) -> None:
    console.print(message)


def progress_bar() -> Progress:
    """Return a bar that shows on a terminal only, and disappears when done."""
    columns = (*Progress.get_default_columns(), TimeElapsedColumn())
    return Progress(*columns, console=console, transient=True, disable=not console.is_terminal, redirect_stdout=False)
