"""Rewrites the generations of a state that hold erased people, without them."""

import hashlib
import re
from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from fairgauge.base.arrow import from_numpy, is_valid, to_numpy
from fairgauge.counts.removals import Removals
from fairgauge.spark.generations import GENERATION, Generations
from fairgauge.spark.removing import erased_among, names_erased
from fairgauge.spark.typed import MADE_UP_ID, Batches, Job


class StateErasure(NamedTuple):
    """What taking erased people out of a state has changed."""

    rewritten: dict[str, str]
    """The generations to give up, each with the one that takes its place."""
    buckets: set[int]
    """The buckets whose counts it may have changed."""
    decisions: Counter[int]
    """How many it took out of each bucket."""
    id_keys: dict[int, int]
    """The keys of the erased ids. The store must keep them, or a late label brings one back."""


def erasures_digest(removals: Removals) -> str:
    listed = removals.secrets, sorted(removals.subjects.items()), sorted(removals.ids.items())
    return hashlib.sha256(msgspec.json.encode(listed)).hexdigest()


def erase(
    job: Job, generations: Generations, in_use: Collection[str], unchecked: Collection[str]
) -> StateErasure:
    """Look for erased people in the `unchecked` generations, and take them out of all in use.

    Only the rows of ids and subjects that have been erased at some time reach the driver.
    """
    erased = StateErasure({}, set(), Counter(), {})
    if not unchecked or not (job.removals.ids or job.removals.subjects):
        return erased
    names = generations.read(*unchecked).select("id", "subject")
    erased_names = names.mapInArrow(partial(_erased_names, job.removals), names.schema).toArrow()
    if not len(erased_names):
        return erased
    session = generations.session
    rows, suspects = generations.read_named(*in_use), session.createDataFrame(erased_names)
    subjects = sql.broadcast(suspects.select("subject"))
    ids = suspects.select("id").union(rows.join(subjects, "subject", "semi").select("id"))
    related = _matching(rows, ids, subjects, "semi").orderBy("run", "sent", "place", "position")
    table = related.toArrow().combine_chunks()
    held_in, table = np.array(table[GENERATION].to_pylist()), table.drop_columns(GENERATION)
    typed = job.from_spark(table.to_batches()[0])
    is_erased, erased_ids = erased_among(job, typed)

    for name in np.unique(held_in[is_erased]).tolist():
        others = _matching(generations.read(name), ids, subjects, "anti")
        spared = table.filter(from_numpy((held_in == name) & ~is_erased))
        kept = others.union(session.createDataFrame(spared, generations.schema))
        erased.rewritten[name] = generations.write(kept)[0]
    buckets = to_numpy(typed["time"]) // (job.model.bucket * 10**6) * job.model.bucket
    is_dated = is_valid(typed["decision"]) | is_valid(typed["undecided"]) | is_valid(typed["lost"])
    if is_erased.any():
        erased.buckets.update(buckets[is_dated].tolist())
        erased.decisions.update(buckets[is_dated & is_erased].tolist())
    for id_, at in erased_ids.items():
        if not re.match(MADE_UP_ID, id_):
            erased.id_keys[job.removals.key_of(id_)] = at
    return erased


def _erased_names(removals: Removals, batches: Batches) -> Batches:
    for batch in batches:
        yield batch.filter(from_numpy(names_erased(removals, batch)))


def _matching(rows: DataFrame, ids: DataFrame, subjects: DataFrame, how: str) -> DataFrame:
    """The rows with (`semi`) or without (`anti`) one of the ids or, if they have none, subjects."""
    with_id = rows.where("id IS NOT NULL").join(sql.broadcast(ids), "id", how)
    without_id = rows.where("id IS NULL").join(subjects, "subject", how)
    return with_id.unionByName(without_id).select(*rows.columns)
