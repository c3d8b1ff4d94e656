"""What the demo needs to know of a simulated model."""

from abc import ABC, abstractmethod
from typing import Any

import httpx

Event = dict[str, Any]
"""An event as a model server would post it, with keys that depend on the model."""


class Scenario(ABC):
    """A simulated model, its policy, and the story that the demo tells about them."""

    model_name: str
    model_settings: str
    """The model's keys in the configuration, as lines of YAML."""
    policy: str
    """The policy's YAML."""
    awaited_rules: tuple[str, ...]
    """The rules whose alerts the demo is about."""
    label_seconds: int
    """How long after a decision its label comes."""
    opening: str
    """The demo's first sentence."""
    heading: str
    """The line above the readings."""
    shift: str
    """A sentence on the change that opens the gap."""

    @abstractmethod
    def decide(self, ids: list[str], shifted: bool) -> tuple[list[Event], list[Event]]:
        """Give a decision for each id, and the labels that will follow."""

    @abstractmethod
    def reading(self, client: httpx.Client) -> str:
        """Ask the service how the gap stands, and put that in one line."""
