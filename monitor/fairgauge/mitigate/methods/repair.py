"""Moving each group's features to everyone's distribution (after Feldman and others)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fairgauge.base.arrays import Floats, Ints
from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.mitigate.encoding import Encoder, FeatureKind, as_text, kind_of, numbers
from fairgauge.mitigate.methods.base import FeatureCorrection
from fairgauge.mitigate.methods.draws import Draws, new_salt
from fairgauge.mitigate.methods.inputs import (
    MIN_GROUP_SIZE,
    NO_GROUP,
    TrainingData,
    TrainingRows,
    check_range,
    group_codes,
)

_STEPS = 1000


class _Quantiles:
    """The repair of a number or date, which keeps a value's rank in its group.

    Tied values are spread over their ranks at random. `own` holds each large group's quantiles by
    its code, and `common` everyone's. Saved models hold both names, so they cannot change.
    """

    def __init__(self, column: pd.Series, kind: FeatureKind, codes: Ints) -> None:
        values, self.kind = numbers(column, kind), kind
        is_known = ~np.isnan(values) & (codes != NO_GROUP)
        large = np.flatnonzero(np.bincount(codes[is_known]) >= MIN_GROUP_SIZE)
        self.own = {code: self._steps(values[is_known & (codes == code)]) for code in large}
        self.common = self._steps(values[is_known]) if self.own else np.empty(0)

    @staticmethod
    def _steps(values: Floats) -> Floats:
        return np.quantile(values, (np.arange(_STEPS) + 0.5) / _STEPS, method="inverted_cdf")

    def repair(self, column: pd.Series, codes: Ints, strength: float, draws: Draws) -> Any:
        values, drawn = numbers(column, self.kind), draws.draw()
        for code, steps in self.own.items():
            members = (codes == code) & ~np.isnan(values)
            low, high = (steps.searchsorted(values[members], side) for side in ("left", "right"))
            rank = np.minimum(low + (drawn[members] * (high - low)).astype(int), _STEPS - 1)
            values[members] = (1 - strength) * values[members] + strength * self.common[rank]
        return pd.to_datetime(values, unit="s", utc=True) if self.kind == "date" else values


class _Shares:
    """The repair of a text feature, which moves as few rows as it can between its values.

    By value and group, `leave` is the share of rows that must leave a value that the group has too
    often, and `lack` is the running total of the shares that it lacks.
    """

    def __init__(self, column: pd.Series, codes: Ints) -> None:
        has_group = codes != NO_GROUP
        counts = pd.crosstab(as_text(column).to_numpy()[has_group], codes[has_group])
        common = counts.sum(axis=1) / has_group.sum()
        shares = (counts / counts.sum()).loc[:, counts.sum() >= MIN_GROUP_SIZE]
        self.leave = (1 - shares.rdiv(common, axis=0)).clip(lower=0)
        self.lack = shares.rsub(common, axis=0).clip(lower=0).cumsum()

    def repair(self, column: pd.Series, codes: Ints, strength: float, draws: Draws) -> Any:
        values, leaving, landing = np.array(as_text(column)), draws.draw(), draws.draw()
        for code, lack in self.lack.items():
            members = np.flatnonzero(codes == code)
            leave = self.leave[code].reindex(values[members], fill_value=0).to_numpy()
            moved = members[leaving[members] < strength * leave]
            values[moved] = lack.index[lack.searchsorted(landing[moved] * lack.iloc[-1])]
        values[values == ""] = None
        return values


@dataclass(eq=False, repr=False, kw_only=True)
class DataRepair(FeatureCorrection):
    """Gives each feature, or each of `columns`, the same distribution in every group.

    `strength` under 1 goes part of the way. Features are repaired one by one, so a combination
    may still tell the groups apart, as may the gaps in a number. New rows are repaired too,
    which takes their group; a row whose group is unknown or was small stays as it is.
    """

    needs_attribute = True
    warning = (
        "This method changes a person's features according to their group. The law may treat that "
        "as it treats cut-offs that differ by group. Take legal advice before you use it."
    )

    strength: float = 1.0
    columns: list[str] | None = None

    def _correct(self, rows: TrainingRows) -> TrainingData:
        check_range("strength", self.strength)
        if self.columns is not None and not pd.api.types.is_list_like(self.columns):
            raise InputError(f"columns must be a list of names, not {quote(self.columns)}")
        if sum(len(members) >= MIN_GROUP_SIZE for members in rows.members_by_group()) < 2:
            raise InputError(f"a repair needs two groups with {MIN_GROUP_SIZE} rows each")
        self.encoder_, self.salt_ = Encoder().fit(rows.X), new_salt(self.random_state)
        self.groups_ = rows.groups
        self.repairs_: dict[Any, _Quantiles | _Shares] = {}
        for name in rows.X.columns if self.columns is None else self.columns:
            if name not in rows.X.columns:
                suggestion = suggest(str(name), map(str, rows.X))
                raise InputError(f"there is no feature {quote(name)} to repair: {suggestion}")
            if (kind := kind_of(rows.X[name])) == "text":
                self.repairs_[name] = _Shares(rows.X[name], rows.codes)
            else:
                self.repairs_[name] = _Quantiles(rows.X[name], kind, rows.codes)
        data = rows.data()
        return data._replace(X=self._transform(data.X, data.sensitive_features))

    def _transform(self, X: pd.DataFrame, groups: Any) -> pd.DataFrame:
        codes = group_codes(groups, len(X), self.groups_)
        draws, repaired = Draws(self.encoder_.transform(X), self.salt_), X.copy()
        for name, repair in self.repairs_.items():
            repaired[name] = repair.repair(X[name], codes, self.strength, draws)
        return repaired
