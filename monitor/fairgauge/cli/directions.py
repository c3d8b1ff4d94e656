"""What `init` writes for `favourable`: what it is given or told, and never a guess."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace

import typer
import yaml

from fairgauge.auditing.favourable import with_favourable
from fairgauge.base.errors import InputError
from fairgauge.cli.output import say
from fairgauge.config.documents import parse_document
from fairgauge.config.model import Model
from fairgauge.measure.protocol import Unstated
from fairgauge.policy.evaluate.unstated import line_to_add, open_question
from fairgauge.workspace.drafting import Draft


def with_directions(draft: Draft, name: str, favourable: Sequence[str]) -> Draft:
    """The draft with its directions, and with a line to check for each that stays open."""
    settings, decides = draft.model, draft.decides
    model = parse_document(Model, yaml.safe_dump(settings, sort_keys=False), "the draft")
    model = with_favourable(model, favourable, [*model.values])
    if sys.stdin.isatty():
        for unstated in [*_unstated(model, decides)]:
            model = _ask(model, unstated)
    # `favourable` goes first, where whoever reads the file will see it.
    stated = model.model_dump(mode="json", include={"favourable"}) if model.favourable else {}
    stated |= settings
    for value, spec in model.values.items():
        if spec.favourable:
            value_settings = {"favourable": spec.favourable} | settings["values"][value]
            stated["values"] = stated["values"] | {value: value_settings}
    to_check = [
        f"It is not stated {open_question(unstated)}: {line_to_add(unstated, name)}. "
        "Until then, a check that depends on it is unknown."
        for unstated in _unstated(model, decides)
    ]
    return replace(draft, model=stated, to_check=to_check + draft.to_check)


def _unstated(model: Model, decides: bool) -> Iterator[Unstated]:
    """The directions that a model lacks. `decides` is whether it makes decisions at all."""
    if decides and not model.has_direction:
        yield Unstated(classes=model.classes)
    yield from (Unstated(name) for name, spec in model.values.items() if not spec.favourable)


def _ask(model: Model, unstated: Unstated) -> Model:
    """Ask for one direction. There is no default answer, and an empty one leaves it open."""
    choices: tuple[str, ...]
    if unstated.value:
        question = f"Do people want a higher or a lower {unstated.value}? (higher, lower)"
        choices = ("higher", "lower")
    elif unstated.classes:
        question = f"Which classes do people want? ({', '.join(unstated.classes)})"
        choices = unstated.classes
    else:
        question = "Which decision do people want? (positive; negative for flags that do harm)"
        choices = ("positive", "negative")
    while answer := typer.prompt(question, "", show_default=False).strip():
        try:
            word = f"{unstated.value}={answer}" if unstated.value else answer
            answered = with_favourable(model, [word], [])
        except InputError:
            answered = model
        if unstated not in _unstated(answered, decides=True):
            return answered
        say(f"Answer with {' or '.join(choices)}, or with nothing to leave it open.")
    return model
