"""What the status says of the feeds: the ledgers, and what was counted under old settings."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from typing import TypedDict

from fairgauge.base.errors import InputError
from fairgauge.base.times import Period, format_time, merged_periods
from fairgauge.config.definition import OnChange, counting_settings, define
from fairgauge.config.model import Model
from fairgauge.config.service import Config
from fairgauge.counts.ledger import LedgerRecord
from fairgauge.policy.measurement.periods import reach
from fairgauge.policy.spec.rules import Rule
from fairgauge.read.values import binary_reader
from fairgauge.store.settings_used import counting_stamp
from fairgauge.store.store import Store
from fairgauge.store.stretches import Wanted
from fairgauge.workspace.needed_counts import kept_apart


class UnconfiguredRecord(TypedDict):
    """The rows that have arrived for a model that is not configured."""

    model: str
    rows: int
    last_at: str


class AccountsRecord(TypedDict):
    """What became of the rows that arrived, by model."""

    ledgers: dict[str, LedgerRecord]
    unconfigured_models: list[UnconfiguredRecord]


def accounts(
    store: Store, config: Config, models: Collection[str] | None, now: float
) -> AccountsRecord:
    """The accounts of some models, or of all. A name that is not configured may be any team's."""
    ledgers = store.ledgers.by_model(now)
    names = [name for name in config.models if models is None or name in models]
    unconfigured = store.ledgers.unconfigured(config.models, now) if models is None else []
    return {
        "ledgers": {name: ledgers[name].describe() for name in names},
        "unconfigured_models": [
            {"model": sent.model, "rows": sent.rows, "last_at": format_time(sent.last_at)}
            for sent in unconfigured
        ],
    }


def accounts_in_words(record: AccountsRecord) -> Iterator[str]:
    """The accounts as lines for the terminal."""
    for name, ledger in record["ledgers"].items():
        if ledger["arrived"]:
            yield (
                "Rows of model {}: {arrived:,} arrived = {counted:,} counted + {repeats:,} repeats "
                "+ {waiting:,} waiting + {lost:,} lost."
            ).format(name, **ledger)
    for unconfigured in record["unconfigured_models"]:
        yield (
            "Model {model!r} is not configured, so its rows are not counted: {rows:,}, "
            "the last at {last_at}."
        ).format(**unconfigured)


def _decisions_in(store: Store, name: str, model: Model, periods: Iterable[Period]) -> int:
    everyone = kept_apart(model, ())
    wanted = [Wanted(everyone, "outcomes", period) for period in merged_periods(periods)]
    splits = store.splits.read(name, wanted)
    return sum(int(counts.statistics.total().sum()) for counts in splits.values())


def _reads_the_usual(model: Model) -> bool:
    """Whether its `label_values` only add words, so that each counted label keeps its sense."""
    read, usual = binary_reader("label", model.label_values), binary_reader("label", None)
    try:
        return all(read(word) == usual(word) for word in ("1", "0"))
    except InputError:
        return False


def old_settings_notice(
    store: Store, name: str, model: Model, rules: Iterable[Rule], at: float
) -> str | None:
    """A notice, if the rules read decisions that were counted under earlier settings."""
    periods = {period for rule in rules for period in reach(rule, model, at, at)}
    count_decisions = partial(_decisions_in, store, name, model, periods)
    if not (by_stamp := store.settings_used.outdated(name, model, periods, count_decisions)):
        return None
    present = counting_settings(define(model), OnChange.STAMP)
    changed = set[str]()
    for change in store.definitions.history():
        if change.model == name and counting_stamp(change.definition) in by_stamp:
            old = counting_settings(change.definition, OnChange.STAMP)
            keys = {key for key in old | present if old.get(key) != present.get(key)}
            if keys == {"label_values"} and keys.isdisjoint(old) and _reads_the_usual(model):
                del by_stamp[counting_stamp(change.definition)]
            else:
                changed |= keys
    if not by_stamp:
        return None
    number, start = sum(by_stamp.values()), format_time(min(start for start, _ in periods))
    return (
        f"Model {name} has a changed {' and '.join(sorted(changed)) or 'setting'}, and its rules "
        f"still read {number:,} decision{'' if number == 1 else 's'} counted under the old one. "
        f"To count them again, run `fairgauge replay --topic TOPIC --from {start}` or "
        "`fairgauge ingest FILE --replace` (with `--sql` for a table, or `--source` for a polled "
        "folder), or send their finished counts again."
    )
