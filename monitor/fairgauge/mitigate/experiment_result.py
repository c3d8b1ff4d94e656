"""What `experiment` returns, and its findings in words."""

import time
from collections.abc import Iterator, Sequence
from typing import Any, Final

import joblib
import pandas as pd

from fairgauge.base.errors import InputError
from fairgauge.base.times import to_datetime
from fairgauge.measure.metrics import title
from fairgauge.mitigate.alternatives_display import champion_sentences, widened_gaps
from fairgauge.mitigate.charts import frontier_chart
from fairgauge.mitigate.choice import narrower_at_like_accuracy
from fairgauge.mitigate.experiment_records import (
    ExperimentRecord,
    FailedTrial,
    FinishedTrial,
    JudgedPart,
)
from fairgauge.mitigate.experiment_sheets import accuracy_cell, experiment_sheets, gap_cell
from fairgauge.mitigate.folder import MODEL, PREDICTIONS, Folder
from fairgauge.mitigate.methods.inputs import check_choice
from fairgauge.policy.evaluate.finding import Finding
from fairgauge.policy.evaluate.ordering import worst_first
from fairgauge.policy.evaluate.records import from_record
from fairgauge.policy.evaluate.wording import NOT_ASSURED, name_group
from fairgauge.policy.spec.rules import Policy
from fairgauge.report import pages
from fairgauge.report.blocks import blocks
from fairgauge.report.canvas import Chart
from fairgauge.report.flat import as_json
from fairgauge.report.tables import number

_NEEDS_ATTRIBUTE = (
    "It must be given each person's group when it decides. Deciding by a protected attribute is "
    "unlawful in many places and uses: take legal advice first."
)
_ON_TEST = {
    "ok": "On the test rows it is within its limits too.",
    "watch": "On the test rows it is past a limit, though chance could explain that.",
    "unknown": "On the test rows it could not be fully judged, which is not a pass.",
    "breach": "On the test rows it breaches a limit, so its pass did not hold.",
}
_MOST_LISTED = 3
_TRIAL_COLUMNS: Final = ("id", "method", "stage", "needs_attribute", "parameters")


class Experiment:
    """The result of an experiment. `results` is the content of results.json."""

    def __init__(
        self, results: ExperimentRecord, folder: Folder, policies: Sequence[Policy]
    ) -> None:
        """Completes the results, and writes them to the folder with their report."""
        self.results, self._folder, self._policies = results, folder, policies
        self._trials = {trial["id"]: trial for trial in results["trials"]}
        self.results["summary"] = self.summary
        self.results["warnings"] = self._warnings()
        self._frontier = self.plot_frontier().drawn()
        folder.finish(results, self.render("html"), self._frontier._repr_svg_())

    def __repr__(self) -> str:
        return f"<Experiment on {self.results['source']}: {self.summary[0]}>"

    @property
    def chosen(self) -> str | None:
        """The most accurate trial that passes the rules on the validation rows, if any does."""
        return self.results["chosen"]

    @property
    def alternatives(self) -> list[str]:
        """The trials that are less discriminatory than the champion on the validation rows."""
        if "champion" not in self.results:
            raise InputError("alternatives need the model in use; name its column with `champion`")
        return [alternative["id"] for alternative in self.results["champion"]["alternatives"]]

    @property
    def trials(self) -> Any:
        """A data frame: a row for each trial, with columns such as `test_accuracy`."""
        return pd.DataFrame(
            {key: trial[key] for key in _TRIAL_COLUMNS}
            | {
                f"{part}_{key}": value
                for part in PREDICTIONS
                for key, value in trial[part].items()
                if key not in ("intervals", "gaps")
            }
            for trial in self._trials.values()
        )

    def load_model(self, trial: str | None = None) -> Any:
        """A trial's model, by default the chosen one. Loading a saved model runs code."""
        if (trial := trial or self.chosen) is None:
            raise InputError("no model was chosen; name a trial")
        check_choice("the trial", trial, tuple(self._trials))
        return joblib.load(self._folder.trial(trial) / MODEL)

    def plot_frontier(self) -> Chart:
        """Every trial's accuracy and gap, on the validation rows and on the test rows."""
        return frontier_chart(self.results)

    def render(self, format: str) -> str:
        """The text of results.json for `json`, or of report.html for `html`."""
        check_choice("the format", format, ("json", "html"))
        if format == "json":
            return as_json(self.results)
        findings = self._findings("test" if self.chosen else "validation")
        return pages.render(
            "experiment.html",
            results=self.results,
            made=to_datetime(time.time()).date(),
            frontier=self._frontier,
            sheets=experiment_sheets(self.results),
            policies=self._policies,
            findings=findings,
            sections=[(block, pages.gap_charts(block)) for block in blocks(findings)],
        )

    @property
    def summary(self) -> list[str]:
        """The findings, a sentence or two each."""
        champion = self.results.get("champion")
        sentences = [*champion_sentences(self.results, champion)] if champion else []
        if self.results["policies"] or not champion:
            sentences += self._on_the_choice()
        return [*sentences, *self._remarks()]

    def _findings(self, part: JudgedPart) -> list[Finding]:
        """The policy's findings of the chosen trial, or else of the nearest."""
        return [*map(from_record, self.results["verdicts"].get(part, []))]

    def _on_the_choice(self) -> Iterator[str]:
        results, count = self.results, len(self._trials)
        policies = " and ".join("{policy} {version}".format_map(p) for p in results["policies"])
        if not policies:
            yield "No model was chosen, because no policy was given with --rules."
            if baseline := results["baseline"]:
                yield (
                    f"On the validation rows, the most accurate plain model is {baseline}. "
                    f"{self._on_test(baseline)}"
                )
                yield self._narrower_than(self._trials[baseline])
            if results["frontier"]:
                closest = results["frontier"][-1]
                yield (
                    f"On the validation rows, the model with the smallest gap is {closest}. "
                    f"{self._on_test(closest)}"
                )
        elif self.chosen is None:
            yield f"No model passes {policies} on the validation rows, of {count:,} tried."
            yield f"The nearest is {results['nearest']}. {self._outside('validation')}"
            yield from self._not_aimed_at()
        else:
            yield (
                f"{self.chosen} is the most accurate model that passes {policies} on the "
                f"validation rows, of {count:,} tried."
            )
            yield from self._on_the_chosen(self._trials[self.chosen])

    def _on_the_chosen(self, trial: FinishedTrial) -> Iterator[str]:
        status, accuracy_range = trial["test"]["status"], trial["test"]["intervals"]["accuracy"]
        assert status is not None and accuracy_range is not None
        yield f"{_ON_TEST[status]} {self._outside('test')}".strip()
        if unsure := sum(finding.is_unsure for finding in self._findings("test")):
            checks = "1 check is" if unsure == 1 else f"{unsure:,} checks are"
            yield f"On those rows, {checks} {NOT_ASSURED}."
        yield self._on_test(trial["id"])
        yield from self._cost()
        yield self._narrower_than(trial)
        if accuracy_range[0] <= (guessing := self.results["accuracy_of_guessing"]):
            yield (
                "It may be no better than giving everyone the same decision, which has an "
                f"accuracy of {number(guessing)}."
            )
        if trial["needs_attribute"] and (other := self.results["chosen_without_attribute"]):
            yield (
                f"It needs the attribute to decide. The best pass without it is {other}. "
                + self._on_test(other)
            )
        elif trial["needs_attribute"]:
            yield "It needs the attribute to decide, and no model passes without it."

    def _narrower_than(self, trial: FinishedTrial) -> str:
        """A pass does not settle whether a model with a smaller gap would do as well."""
        goal = self.results["goal"]
        other = narrower_at_like_accuracy(self._trials.values(), trial["validation"], goal)
        about = f"a smaller gap in {title(goal)} at about the same accuracy"
        if other is None:
            return (
                f"On the validation rows, no other model that was tried has {about}. That does "
                "not show that none exists."
            )
        caveats = " It needs the attribute to decide." if other["needs_attribute"] else ""
        if other["validation"]["status"] not in ("ok", None):
            caveats += " It does not pass the policy."
        return (
            f"On the validation rows, {other['id']} has {about}, so it may be a less "
            f"discriminatory alternative. {self._on_test(other['id'])}{caveats}"
        )

    def _not_aimed_at(self) -> Iterator[str]:
        """Advice, if a limit is passed by an attribute that the corrections did not aim at."""
        aimed_at = self.results["attribute"]
        outside = (finding for finding in self._findings("validation") if finding.is_outside)
        if others := sorted({name for finding in outside for name in finding.by} - {*aimed_at}):
            options = " ".join(f"--attribute {name}" for name in others)
            yield f"The corrections aimed only at {' and '.join(aimed_at)}. Try adding {options}."

    def _on_test(self, name: str) -> str:
        test, goal = self._trials[name]["test"], self.results["goal"]
        accuracy, gap = accuracy_cell(test), gap_cell(test, goal)
        gap = "not known" if gap == "-" else gap
        return f"Its test accuracy is {accuracy}, and its gap in {title(goal)} is {gap}."

    def _outside(self, part: JudgedPart) -> str:
        """The worst findings that are not `ok`, in words."""
        outside = worst_first(f for f in self._findings(part) if f.limits and f.status != "ok")
        sentences = [finding.summary for finding in outside[:_MOST_LISTED]]
        if len(outside) > _MOST_LISTED:
            sentences.append(f"The report has {len(outside) - _MOST_LISTED:,} more.")
        return " ".join(sentences)

    def _cost(self) -> Iterator[str]:
        cost, baseline = self.results["cost"], self.results["baseline"]
        if cost is None:
            yield "Its cost is not known, because every plain model failed."
            return
        if baseline == self.chosen:
            yield "It is also the most accurate plain model."
            return
        sign = 100 if cost["accuracy"] >= 0 else -100
        low, high = sorted(sign * end for end in cost["interval"])
        yield (
            f"Against the most accurate plain model, {baseline}, it "
            f"{'costs' if sign > 0 else 'gains'} {sign * cost['accuracy']:.1f} points of accuracy "
            f"({low:.1f} to {high:.1f})."
        )
        yield widened_gaps(cost["gaps"])

    def _remarks(self) -> Iterator[str]:
        goal = self.results["goal"]
        gaps = next(iter(self._trials.values()))["test"]["gaps"]
        small = {
            name_group(group): None
            for gap in gaps
            if gap["by"] == self.results["attribute"]
            and gap["metric"] in (("tpr", "fpr") if goal == "equalized_odds" else (goal,))
            for group in gap["not_judged"]
        }
        if small:
            yield f"Too few test rows to count in the gap in {title(goal)}: {'; '.join(small)}."
        failed: dict[str, list[FailedTrial]] = {}
        for failure in self.results["failures"]:
            failed.setdefault(failure["method"], []).append(failure)
        for method, (first, *rest) in failed.items():
            trials = f"{len(rest) + 1} trials" if rest else "One trial"
            yield f"{trials} of {method} failed: {first['error']}"

    def _warnings(self) -> list[str]:
        """The legal warning of each method that has one or that needs the attribute."""
        methods: dict[str, dict[str, None]] = {}
        for trial in self._trials.values():
            if trial["warning"] or trial["needs_attribute"]:
                warning = trial["warning"] or _NEEDS_ATTRIBUTE
                methods.setdefault(warning, {})[trial["method"]] = None
        return [f"{', '.join(names)}: {warning}" for warning, names in methods.items()]
