"""Finds the parts without ids that a job has written in place of earlier ones.

Run again, a job deals its rows out anew. No new part is then a copy of any old one, and loaded
one by one they would count everyone twice.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from fairgauge.base.errors import StoreError
from fairgauge.counts.file_rows import Span
from fairgauge.sources.folders import names
from fairgauge.sources.folders.ledger import Load
from fairgauge.sources.folders.opening import Opener, Unit
from fairgauge.sources.folders.twin_jobs import TwinJobs


class Reruns:
    """Forms units of the files that are ready. Making it fetches nothing."""

    def __init__(self, opener: Opener, ready: Sequence[str]) -> None:
        self._opener, self._ledger, self._ready = opener, opener.ledger, ready
        self._old_parts = defaultdict[str, dict[str, Load]](dict)
        """By folder: the parts without ids that are gone from it or below, or may have changed."""
        for name in {*ready, *self._ledger.gone, *self._ledger.faulty}:
            load = self._ledger[name].load
            if load is None or load.has_ids or load.is_succeeded:
                continue
            if load.is_together or names.job_of(name):
                # Compaction may gather a day's hours in the folder above them.
                folders = names.folders_above(name)
                for folder in folders if name in self._ledger.gone else folders[:1]:
                    self._old_parts[folder][name] = load

    def units(self) -> Iterator[Unit | None]:
        """The units, in the order of their first files. None marks a step of the search."""
        in_folder = defaultdict[str, list[str]](list)
        for name in self._ready:
            if names.folder_of(name) in self._old_parts:
                in_folder[names.folder_of(name)].append(name)
        taken: set[str] = set()
        twin_jobs, twins = TwinJobs(self._opener, self._ready), []
        for name in self._ready:
            if neighbours := in_folder.pop(names.folder_of(name), None):
                for unit in self._reruns_among(neighbours):
                    taken.update(unit.names if unit else ())
                    yield unit
            if name in taken:
                continue
            if found := (yield from twin_jobs.twins_of(name)):
                twins.append(Unit(*found))
                taken.update(twins[-1].names)
            else:
                yield Unit([name])
        yield from twins  # Last, since the job that one repeats may be of this poll too.

    def _reruns_among(self, ready: list[str]) -> Iterator[Unit | None]:
        """The reruns among one folder's files. Parts that were refused before get another try."""
        folder = names.folder_of(ready[0])
        old, spans = self._old_parts[folder], dict[str, Span]()
        refused = [
            name
            for name, fault in self._ledger.faults()
            if fault.kind == "doubtful" and names.folder_of(name) == folder
        ]
        for name in dict.fromkeys([*ready, *filter(self._is_there, refused)]):
            if span := self._span_if_new(name, old):
                spans[name] = span
            yield None
        for new, replaced in _overlapping(spans, old):
            # Parts that were loaded as one table can only be compared as one.
            digests = {old[name].digest for name in replaced if old[name].is_together}
            if digests:
                replaced |= {name for name, load in self._ledger.loads() if load.digest in digests}
                new |= {name for name in replaced if self._is_there(name)}
            if digests or len(new | replaced) > 1:
                yield Unit(sorted(new), sorted(replaced))

    def _is_there(self, name: str) -> bool:
        return name in self._opener.files and name not in self._ledger.gone

    def _span_if_new(self, name: str, old: dict[str, Load]) -> Span | None:
        """The span of a file without ids. An old part that it merely equals is dropped."""
        try:
            with self._opener.copies([name]) as (copy,):
                equals = [other for other, load in old.items() if load.content == copy.content]
                if equals and not old[twin := name if name in equals else equals[0]].is_together:
                    del old[twin]
                    return None
                file = self._opener.open([copy])
                described = None if file.has_ids else file.describe(lambda _: False)
                return described.span if described else None
        except StoreError:
            raise
        except Exception:
            return None  # Its own load will meet that too, and deal with it.


def _overlapping(
    spans: Mapping[str, Span], old: Mapping[str, Load]
) -> Iterator[tuple[set[str], set[str]]]:
    """Sets of new files, each with the old parts over their period. Jobs are kept whole."""
    new_jobs = _by_job(spans)
    old_jobs = _by_job({name: load.span for name, load in old.items() if load.span})
    found: list[tuple[set[str], set[str]]] = []
    for new_names, new_span in new_jobs:
        new = set(new_names)
        replaced = {name for parts, span in old_jobs if span.overlaps(new_span) for name in parts}
        for other in [other for other in found if not replaced.isdisjoint(other[1])]:
            found.remove(other)
            new, replaced = new | other[0], replaced | other[1]
        if replaced:
            found.append((new, replaced))
    yield from found


def _by_job(spans: Mapping[str, Span]) -> list[tuple[Collection[str], Span]]:
    """The parts of each Spark job with their whole span, and any other file by itself.

    Names such as `part-7` do not show whether they are of one run, or of a stream that never ends.
    """
    jobs: dict[str, tuple[list[str], Span]] = {}
    for name, span in spans.items():
        parts, so_far = jobs.get(job := names.spark_job_of(name) or name, ([], span))
        parts.append(name)
        jobs[job] = parts, so_far.joined(span)
    return [*jobs.values()]
