"""Refuses a second value for an option that takes one. Typer would keep only the last."""

from collections import Counter
from typing import Any

import typer
from typer.core import TyperCommand, TyperOption


class _StrictCommand(TyperCommand):
    """A command that looks for repeated options before it parses its arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # The parser uses up the list that it is given, and names an option once for each use.
        _, _, used = self.make_parser(ctx).parse_args(list(args))
        for option, times in Counter(used).items():
            takes_one = isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
            if takes_one and times > 1:
                ctx.fail(f"{option.opts[0]} takes one value, but was given {times} times")
        return super().parse_args(ctx, args)


def refuse_repeated_options(app: typer.Typer) -> None:
    """Make every command strict that has been added to the app or to its groups."""
    for command in app.registered_commands:
        command.cls = _StrictCommand
    for group in app.registered_groups:
        assert group.typer_instance is not None
        refuse_repeated_options(group.typer_instance)
