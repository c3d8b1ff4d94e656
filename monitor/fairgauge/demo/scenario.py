"""What the demo needs to know of a simulated model."""

from abc import ABC, abstractmethod
from typing import Any

import httpx

Event = dict[str, Any]


class Scenario(ABC):
    name: str
    """The model's."""
    model: str
    """Its settings, as lines of YAML."""
    policy: str
    awaited: tuple[str, ...]
    """The rules whose alerts the demo is about."""
    label_seconds: int
    opening: str
    heading: str
    """Of the readings."""
    shift: str
    """What changes, in a sentence."""

    @abstractmethod
    def second(self, ids: list[str], shifted: bool) -> tuple[list[Event], list[Event]]:
        """Some decisions, and the labels that will follow."""

    @abstractmethod
    def reading(self, client: httpx.Client) -> str:
        """One line on how things stand."""
