"""`Searched`: how far one search went, which each of its verdicts tells."""

from typing import TypedDict


class LeftToRule(TypedDict):
    """A group that a search came upon, and that another rule of its policy reports."""

    group: dict[str, str]
    rule: str


class Searched(TypedDict):
    """The extent of a search at one time. docs/search.md explains the keys."""

    by: list[str]
    within: list[str]
    depth: int
    subgroups: int
    """How many could be judged."""
    too_small: int
    """How many others had anyone in them."""
    passed_over: list[str]
    """The attributes that are given by probability."""
    left_to_rules: list[LeftToRule]
