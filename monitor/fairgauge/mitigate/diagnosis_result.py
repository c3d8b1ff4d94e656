"""What `diagnose` returns, and its findings in words."""

import time
from collections.abc import Iterator
from typing import Any, Final

import pandas as pd

from fairgauge.base.groups import UNKNOWN
from fairgauge.base.times import to_datetime
from fairgauge.mitigate.diagnosis_records import (
    AttributeDiagnosis,
    DiagnosisRecord,
    GroupRates,
    Proxy,
)
from fairgauge.mitigate.diagnosis_sheets import MOST_GAPS, gap_name, section_sheets, whose
from fairgauge.mitigate.methods.inputs import check_choice
from fairgauge.report import pages
from fairgauge.report.flat import as_json

_KINDS_OF_PROXY: Final = ("single", "pairs", "together")
_MANY_VALUES = 100
_MOST_NAMED = 3
_NOTABLE_SHARE = 0.1
_LEAST_FIDELITY = 0.7


class Diagnosis:
    """The result of a diagnosis. `results` is what `--format json` gives."""

    def __init__(self, results: DiagnosisRecord) -> None:
        self.results = results
        for section in results["attributes"]:
            section["summary"] = [
                *_on_base_rates(section),
                *_on_proxies(section),
                *_on_drivers(section),
            ]

    def __repr__(self) -> str:
        return f"<Diagnosis of {self.results['source']}: {self.summary[0]}>"

    @property
    def summary(self) -> list[str]:
        """The findings, a sentence or two each."""
        return [text for section in self.results["attributes"] for text in section["summary"]]

    @property
    def proxies(self) -> Any:
        """A data frame: a row for each feature, each pair that was found, and all together."""
        rows = [
            (",".join(section["by"]), kind, tuple(proxy["features"]), proxy["group"], proxy["auc"],
             *proxy["interval"], proxy["strength"] or "none")
            for section in self.results["attributes"]
            for kind in _KINDS_OF_PROXY
            for proxy in section["proxies"][kind]
        ]  # fmt: skip
        columns = ["by", "kind", "features", "group", "auc", "low", "high", "strength"]
        return pd.DataFrame(rows, columns=columns)

    def render(self, format: str) -> str:
        """The text that the command writes for `json` or `html`."""
        check_choice("the format", format, ("json", "html"))
        if format == "json":
            return as_json(self.results)
        return pages.render(
            "diagnosis.html",
            results=self.results,
            made=to_datetime(time.time()).date(),
            sections=[(section, section_sheets(section)) for section in self.results["attributes"]],
        )


def _base_rate_interval(labelled_group: GroupRates) -> list[float]:
    interval = labelled_group["intervals"]["prevalence"]
    assert interval is not None
    return interval


def _on_base_rates(section: AttributeDiagnosis) -> Iterator[str]:
    labelled = [g for g in section["groups"] if g["labelled"] and g["group"] != UNKNOWN]
    if len(labelled) < 2:
        return
    low = min(labelled, key=lambda group: _base_rate_interval(group)[1])
    high = max(labelled, key=lambda group: _base_rate_interval(group)[0])
    if _base_rate_interval(low)[1] < _base_rate_interval(high)[0]:
        yield (
            f"The labels themselves differ: {low['prevalence']:.1%} are positive for "
            f"{whose(section, low['group'])}, and {high['prevalence']:.1%} for {high['group']}. "
            "An accurate model will repeat that gap."
        )
    else:
        yield f"The labels' base rates by {whose(section)} differ no more than chance explains."


def _why_a_proxy(section: AttributeDiagnosis, proxy: Proxy) -> str:
    how, group = proxy["how"], whose(section, proxy["group"])
    text = (
        f"Given one person with {group} and one without, {proxy['features'][0]} alone picks the "
        f"right one {100 * proxy['auc']:.0f} times in 100. "
    )
    if how["cells"] > _MANY_VALUES:
        text += f"It has {how['cells']:,} values, and people who share one tend to share a group. "
    return text + (
        f"Where it is {how['where']} ({how['rows']:,} rows), {how['share']:.0%} have {group}, "
        f"against {how['share_overall']:.0%} of everyone."
    )


def _on_proxies(section: AttributeDiagnosis) -> Iterator[str]:
    proxies, attribute = section["proxies"], whose(section)
    for name in section["features_that_are_the_attribute"]:
        yield f"{name} is itself a feature."
    singles = [proxy for proxy in proxies["single"] if proxy["strength"]]
    if singles:
        named = [
            f"{proxy['features'][0]} ({proxy['strength']}, AUC {proxy['auc']:.2f})"
            for proxy in singles[:_MOST_NAMED]
        ]
        more = f", and {len(singles) - len(named)} more" if len(singles) > len(named) else ""
        yield f"Proxies for {attribute}: {', '.join(named)}{more}."
        yield from (_why_a_proxy(section, proxy) for proxy in singles[:_MOST_NAMED])
    else:
        yield f"No single feature was found to reveal {attribute}."
    if proxies["pairs"]:
        pair = max(proxies["pairs"], key=lambda proxy: proxy["auc"] - proxy["alone"])
        yield (
            f"{' and '.join(pair['features'])} reveal more as a pair: AUC {pair['auc']:.2f}, "
            f"against {pair['alone']:.2f} for the better one alone."
        )
    if proxies["together"]:
        best = proxies["together"][0]
        if best["strength"]:
            so = ""
            if best["strength"] != "weak":
                so = f", so leaving out {attribute} does not hide it"
            yield (
                f"All the features together tell {whose(section, best['group'])} from the rest "
                f"with an AUC of {best['auc']:.2f}{so}."
            )
        elif not singles and not proxies["pairs"]:
            yield "Nor were all the features together."


def _on_drivers(section: AttributeDiagnosis) -> Iterator[str]:
    if (model := section["model"]) is None:
        return
    clear = [gap for gap in model["gaps"] if gap["beyond_chance"]][:MOST_GAPS]
    if not clear:
        yield f"No gap in {gap_name(model)} to the largest group is more than chance explains."
    for gap in clear:
        parts = [part for part in gap["features"] if (part["share"] or 0) >= _NOTABLE_SHARE]
        named = ", ".join(f"{p['feature']} ({p['share']:.0%})" for p in parts[:_MOST_NAMED])
        text = (
            f"The {gap_name(model)} of {whose(section, gap['group'])} is {abs(gap['gap']):.3f} "
            f"{'below' if gap['gap'] < 0 else 'above'} that of {gap['reference']}."
        )
        if named:
            text += f" The largest shares of that gap: {named}."
        if (rest := gap["unexplained"] / gap["gap"]) >= 2 * _NOTABLE_SHARE:
            text += f" The features here leave {rest:.0%} of it unexplained."
        yield text
    if (fidelity := model["stand_in_fidelity"]) is not None and fidelity < _LEAST_FIDELITY:
        yield (
            f"These features give only {fidelity:.0%} of the variance of the {model['explains']}s, "
            "so the shares are rough. The model may read others."
        )
