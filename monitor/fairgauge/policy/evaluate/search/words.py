"""What the sentences about a search's findings say beyond those about any other."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fairgauge.policy.evaluate.search.searched import Searched
from fairgauge.policy.evaluate.wording import group_in_words, limits_in_words

if TYPE_CHECKING:  # A finding asks for its summary.
    from fairgauge.policy.evaluate.finding import Finding

NOT_ESTABLISHED = (
    "A search shows where a gap is, and not why. It cannot see a subgroup that is too small, that "
    "has more conditions than its depth, or that other attributes define."
)


def extent(searched: Searched) -> str:
    """What is searched, as in "age and sex within channel"."""
    by = _listed(searched["by"])
    return f"{by} within {_listed(searched['within'])}" if searched["within"] else by


def _listed(names: list[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)


def _subgroups(count: int) -> str:
    return "1 subgroup" if count == 1 else f"{count:,} subgroups"


def _a_search(searched: Searched) -> str:
    return f"a search of {_subgroups(searched['subgroups'])} of {extent(searched)}"


def how_it_was_found(finding: Finding) -> list[str]:
    """A sentence that follows the figures of a subgroup that was found."""
    if not finding.search:
        return []
    if finding.status != "breach":
        return ["the subgroup was found by a search"]
    return [f"it was found by {_a_search(finding.search)}, allowing for their number"]


def of_the_search(finding: Finding, scope: str, when: str) -> list[str]:
    """The sentences of a search's own verdict. `scope` opens the first, and `when` is in it."""
    searched = finding.search
    assert searched is not None
    if finding.status == "unknown":
        subject = f"the {finding.metric_title} in subgroups of {extent(searched)}"
        return [f"{scope}{subject} cannot be judged: {finding.reason}", *left_out(searched)]
    none = "no other" if searched["left_to_rules"] else "none"
    sentences = [
        f"{scope}{_a_search(searched)} found {none} whose {finding.metric_title}{when} was worse "
        f"than in the rest of its segment by more than chance and policy {finding.policy} "
        f"{finding.version} allow ({limits_in_words(finding.limits)})"
    ]
    sentences += [
        f"it came upon {group_in_words(left['group'])}, which rule {left['rule']} reports"
        for left in searched["left_to_rules"]
    ]
    sentences += left_out(searched)
    if finding.assured is False:
        sentences.append("some subgroups have too few people to be sure that they keep the limit")
    return [*sentences, "it does not show that no subgroup is harmed"]


def left_out(searched: Searched) -> list[str]:
    """Sentences on what a search could not judge."""
    verb = "was" if searched["too_small"] == 1 else "were"
    sentences = [f"{_subgroups(searched['too_small'])} {verb} too small to judge"]
    if not searched["too_small"]:
        sentences = ["no subgroup was too small to judge"]
    for name in searched["passed_over"]:
        sentences.append(f"the attribute {name} is given by probability, so it was not searched")
    return sentences
