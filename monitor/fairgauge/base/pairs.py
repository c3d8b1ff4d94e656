"""Reads the NAME=VALUE of a repeated option or query parameter."""

from collections.abc import Iterable

from fairgauge.base.errors import InputError, quote


def read_pairs(
    option: str, texts: Iterable[str] | None, what: str = "COLUMN"
) -> dict[str, list[str]]:
    """The values by name. `what` is the word for a name in a complaint."""
    pairs: dict[str, list[str]] = {}
    for text in texts or ():
        name, equals, value = text.partition("=")
        if not equals:
            raise InputError(f"{option} takes {what}=VALUE, not {quote(text)}")
        pairs.setdefault(name.strip(), []).append(value)
    return pairs
