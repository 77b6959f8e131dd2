"""The rule for repeated options, which holds for every command."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup, TyperOption

from affineur.errors import InputError


class Commands(TyperGroup):
    """Refuses an option that takes one value and is given twice. The parser would keep the last, and say nothing."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        """Find the command that `args` name, and check its options before it runs."""
        name, command, arguments = super().resolve_command(ctx, args)
        if command is None:
            return name, command, arguments
        context = command.context_class(command, info_name=name, parent=ctx)
        _, _, given = command.make_parser(context).parse_args(list(arguments))
        for option, count in Counter(given).items():
            takes_one_value = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one_value and count > 1:
                raise InputError(f"{option.opts[0]} is given {count} times, but takes one value. Keep one.")
        return name, command, arguments
