"""The rule for repeated options, which holds for every command."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup, TyperOption

from affineur.errors import InputError


class Commands(TyperGroup):
    """Refuses an option that takes one value and is given twice. The parser would keep the last, and say nothing."""

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, arguments = super().resolve_command(ctx, args)
        if command is not None:
            context = command.context_class(command, info_name=name, parent=ctx)
            _, _, given = command.make_parser(context).parse_args(list(arguments))
            for option, count in Counter(given).items():
                if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                    raise InputError(f"{option.opts[0]} is given {count} times, but takes one value. Keep one.")
        return name, command, arguments
