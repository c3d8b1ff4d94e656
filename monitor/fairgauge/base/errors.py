"""Errors that a user can fix, and the helpers that word them."""

from collections.abc import Iterable
from difflib import get_close_matches

_QUOTED_LENGTH = 40
_LISTED_NAMES = 20


class InputError(ValueError):
    """Bad input or usage. The message is complete: show it without a traceback."""


class NotFoundError(InputError):
    """What was asked for by its name or id is not there."""


class StoreError(Exception):
    """The store could not be read or written. Nothing of the transaction was kept."""


def quote(value: object) -> str:
    """A user's value, short and free of control characters, for use in a message."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    text = str(value)
    return repr(text if len(text) <= _QUOTED_LENGTH else text[:_QUOTED_LENGTH] + "...")


def suggest(name: str, choices: Iterable[str], most: int = 1) -> str:
    """The likely fix for a name that is not among the choices, as the end of a message."""
    names = {option.casefold(): option for option in choices}
    if near := get_close_matches(name[:100].casefold(), names, n=most, cutoff=0.7):
        return f"did you mean {' or '.join(quote(names[match]) for match in near)}?"
    if not names:
        return "there are none"
    listed = ", ".join(quote(option) for option in list(names.values())[:_LISTED_NAMES])
    return f"choose from {listed}" + (", ..." if len(names) > _LISTED_NAMES else "")
