"""A rule's `only_for`: the kind of model that it is meant for."""

from collections.abc import Iterator
from typing import Annotated, Literal

from fairgauge.config.documents import Names, OneOrMany, Section
from fairgauge.config.model import Favourable, Fields, Model

Output = Literal["decisions", "yes_or_no", "ranks"]


class ModelKind(Section):
    """What a model's settings must say for a rule to watch it. All the given keys must hold."""

    gives: Annotated[tuple[Output, ...], OneOrMany()] = ()
    """`decisions` are a yes or a no, a class, or a place in the top of a ranking."""
    favourable: Favourable | None = None
    """A model that does not state its own is of both kinds."""
    values: Names = ()
    attributes: Names = ()

    def differences(self, model: Model) -> Iterator[str]:
        """How a model is not of this kind, in words that follow its name."""
        if "ranks" in self.gives and not model.rank:
            yield "has no `rank`"
        if {"decisions", "yes_or_no"} & {*self.gives} and not gives_decisions(model):
            yield "has no `rank.top`" if model.rank else "states values, and no decision"
        if "yes_or_no" in self.gives and (model.classes or model.rank):
            yield "gives classes or ranks, not a yes or a no"
        if self.favourable and model.has_direction and model.favourable_side != self.favourable:
            wanted = "are" if model.favourable_side == "positive" else "are not"
            yield f"has positive decisions that {wanted} what people want"
        yield from (f"has no value {name}" for name in self.values if name not in model.values)
        for name in self.attributes:
            if name not in model.dimensions:
                yield f"has no attribute {name}"


def gives_decisions(model: Model) -> bool:
    """False for a ranking without a top, and for a model whose settings speak only of values."""
    if model.rank:
        return model.rank.top is not None
    speaks_of_decisions = (
        model.favourable
        or model.threshold is not None
        or model.decision_values
        or model.classes
        or model.fields.decision != Fields().decision
        or any(value.among in ("positive", "negative") for value in model.values.values())
    )
    return bool(speaks_of_decisions) or not model.values
