"""How the releases that wrote earlier formats of bundle measured and guarded their findings."""

from functools import partial
from typing import Self

from fairgauge.base.arrays import Ints
from fairgauge.config.model import Model
from fairgauge.policy.evaluate.evaluator import Circumstances
from fairgauge.policy.evaluate.guards import complete, current, groups
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.spec.rules import Rule


class _MeasurementUpToFormat3(Measurement):
    """It refused nothing: an earlier version of a rule was judged even if its model had changed."""

    @classmethod
    def bind(cls, rule: Rule, model: Model) -> Self:
        return cls._pick(rule, model)


class _MeasurementOfFormat1(_MeasurementUpToFormat3):
    """A tie for `reference: largest` went to the group with the larger denominator."""

    def tie_breaker(self, sizes: Ints) -> Ints:
        return sizes


# Format 1 holds no signs, and its findings were made with the one guard that needs none.
_FORMAT_1 = Circumstances(guards=(complete.unknown_share,), bind=_MeasurementOfFormat1.bind)
_FORMATS_2_AND_3 = Circumstances(
    guards=(
        *(complete.rejected_share, complete.unknown_share, complete.unknown_strata),
        *(complete.missing_values, complete.lost_baseline),
        partial(groups.lost_group, risers_are_peers=True),
        partial(groups.lost_segment, risers_are_peers=True),
        groups.lost_reference,
        *(current.lag, current.late_counts, current.silent_labels),
    ),
    bind=_MeasurementUpToFormat3.bind,
)
OLD_CIRCUMSTANCES = {1: _FORMAT_1, 2: _FORMATS_2_AND_3, 3: _FORMATS_2_AND_3}
"""By the bundle's format."""
