"""The words that ask for a `favourable` setting which a model lacks."""

from fairgauge.measure.protocol import Unstated


def open_question(unstated: Unstated) -> str:
    if unstated.value:
        return f"whether people want a higher or a lower {unstated.value}"
    return f"which {'class' if unstated.classes else 'decision'} people want"


def line_to_add(unstated: Unstated, model: str) -> str:
    """The advice to state the setting in the configuration."""
    if unstated.value:
        lines = "`favourable: higher` or `favourable: lower`"
        return f"add {lines} to models.{model}.values.{unstated.value}"
    if unstated.classes:
        return f"add `favourable: CLASS` to models.{model}, {_among(unstated)}"
    lines = "`favourable: positive` or `favourable: negative`"
    return f"add {lines} (for flags that do harm) to models.{model}"


def option_to_add(unstated: Unstated) -> str:
    """The advice to state the setting to a command that reads a file."""
    if unstated.value:
        alone = f"{unstated.value}=lower is for that value alone"
        return f"add --favourable higher or --favourable lower ({alone})"
    if unstated.classes:
        return f"add --favourable CLASS, {_among(unstated)}"
    return "add --favourable positive or --favourable negative (for flags that do harm)"


def _among(unstated: Unstated) -> str:
    return f"with one or more of {', '.join(unstated.classes)}"
