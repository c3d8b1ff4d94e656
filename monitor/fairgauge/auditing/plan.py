"""An audit's plan: the tables to read, and the groups to compare against which limits."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from fairgauge.auditing.learning import plan_labelled_table
from fairgauge.auditing.option_names import option_name
from fairgauge.auditing.options import BAND_OPTIONS, AuditOptions
from fairgauge.auditing.sample_options import refuse_beside_pair, refuse_beside_weight
from fairgauge.auditing.search_options import refuse_beside_search
from fairgauge.auditing.table_plan import TablePlan, plan_table, with_absent_columns
from fairgauge.auditing.term_options import refuse_beside_terms, refuse_terms_that_are_judged
from fairgauge.auditing.unused_options import refuse_unused_in_tables, refuse_unused_together
from fairgauge.base.errors import InputError
from fairgauge.base.groups import spell
from fairgauge.config.documents import explain
from fairgauge.counts.cells import GroupKey
from fairgauge.policy.measurement.measurement import Measurement
from fairgauge.policy.measurement.refusals import RefusedError
from fairgauge.policy.spec.rules import Search
from fairgauge.read.tables.opening import open_data
from fairgauge.report.band import Band
from fairgauge.report.paired_band import PairedBand
from fairgauge.report.whole_file import ad_hoc_policy

_SCRATCH_IN_MEMORY = 4 * 2**20


@dataclass(frozen=True)
class AuditPlan:
    """All that is settled before the first row is counted."""

    options: AuditOptions
    audited: TablePlan
    labelled: TablePlan | None
    """The table of `--estimate-labels`."""
    groupings: Sequence[GroupKey]
    band: Band


@contextmanager
def plan_audit(options: AuditOptions, data: Any, labelled_data: Any) -> Iterator[AuditPlan]:
    """Open the tables, and refuse what does not fit. They can be read until the block ends."""
    refuse_beside_search(options)
    refuse_beside_terms(options)
    refuse_beside_pair(options)
    refuse_beside_weight(options)
    refuse_unused_together(options)
    if options.groupings:
        _refuse_unmeasurable(options, options.groupings)
    with (
        open_data(data) as data,
        open_data(labelled_data) as labelled_data,
        tempfile.SpooledTemporaryFile(_SCRATCH_IN_MEMORY) as scratch,
        tempfile.SpooledTemporaryFile(_SCRATCH_IN_MEMORY) as labelled_scratch,
    ):
        options = with_absent_columns(data, options, scratch)
        audited, labelled = plan_table(data, options, scratch), None
        if labelled_data is not None:
            labelled = plan_labelled_table(labelled_data, options, labelled_scratch)
        groupings = options.groupings
        if not groupings:
            groupings = [[name] for name in audited.attributes if name not in options.not_compared]
            _refuse_unmeasurable(options, groupings)
        refuse_terms_that_are_judged(audited)
        refuse_unused_in_tables(audited, labelled)
        keys = [*dict.fromkeys(tuple(sorted(set(by))) for by in groupings)]
        search = Search(within=(*options.within,)) if options.search else None
        yield AuditPlan(options, audited, labelled, keys, _band(options, search))


def _band(options: AuditOptions, search: Search | None) -> Band:
    keys = _rule_keys(options)
    if options.pair:
        return PairedBand(**keys, given=frozenset(keys))
    return Band(**keys, search=search)


def _rule_keys(options: AuditOptions) -> dict[str, Any]:
    return {key: getattr(options, key) for key in BAND_OPTIONS if options.is_given(key)}


def _refuse_unmeasurable(options: AuditOptions, groupings: Sequence[Sequence[str]]) -> None:
    """Bind the options as the keys of one rule, and word any refusal for the command.

    The rule is on the mean score, which takes every key and fits every model.
    """
    where = {name: [*map(spell, values)] for name, values in options.where.items()}
    keys = {"metric": "mean", "of": "score", "by": groupings} | _rule_keys(options)
    try:
        (rule,) = ad_hoc_policy([keys]).rules
        Measurement.bind(rule.model_copy(update={"where": where}), options.definition)
    except ValidationError as error:
        raise _for_the_command(*explain(error.errors()[0])) from None
    except RefusedError as error:
        refusal = error.refusals[0]
        raise _for_the_command([refusal.key], refusal.in_words()) from None


def _for_the_command(path: Sequence[str | int], why: str) -> InputError:
    """A complaint about a rule's key, in terms of the options that stand for such keys."""
    key, *inner = path
    option = " ".join(map(str, [_option(str(key)), *inner]))
    why = why.replace("`by` or `each`", "`by`")
    for other_key in ("by", "control_for"):
        why = why.replace(f"`{other_key}`", _option(other_key))
    return InputError(f"{option}: {why}")


def _option(key: str) -> str:
    return "--attribute" if key == "by" else option_name(key)
