"""The status page and /metrics of a running service, with many segments or many buckets."""

import time
from collections.abc import Mapping, Sequence
from itertools import product
from statistics import median

import httpx

import harness
from fairgauge.base.times import DAY
from harness import new_project, require, show
from support.project import HOUR, Project

_ATTRIBUTES = {"sex": ["F", "M"], "race": [*"ABCDE"]}
_RANDOM_COUNT = "50 + abs(random() % 20)"
_MODEL_PAGE = "/?model=hiring"


def _add_history(project: Project, values: Mapping[str, Sequence[str]], buckets: range) -> None:
    """Write counts for every cell in each of the buckets straight into the store.

    One cell in a hundred is never selected, so that many segments also mean many alerts.
    """
    cells = (dict(zip(values, cell, strict=True)) for cell in product(*values.values()))
    harness.fill(project, ({"id": n, "decision": 1, **cell} for n, cell in enumerate(cells)))
    with project.store.write() as connection:
        times = connection.sql.values(":buckets", "i")
        outcomes = ", ".join([_RANDOM_COUNT] * 3 + [f"({_RANDOM_COUNT}) * (id % 100 > 0)"] * 3)
        for statement in (
            f"INSERT INTO buckets (model, bucket, last_arrival) "
            f"SELECT id, value, {project.now} FROM models, ({times})",
            f"INSERT INTO counts SELECT model, value, id, {outcomes}, 0 "
            f"FROM cells, ({times}) ORDER BY 1, 2, 3",
        ):
            connection.execute(statement, {"buckets": str([*buckets])})
        harness.derive_volumes(connection)
    project.restart()


def _get(client: httpx.Client, path: str) -> tuple[float, str]:
    start = time.perf_counter()
    text = client.get(path).raise_for_status().text
    return time.perf_counter() - start, text


def _measure(project: Project, case: str) -> None:
    with (
        harness.serving(project) as service,
        httpx.Client(base_url=service.url, timeout=600, trust_env=False) as client,
    ):
        service.get("/readyz").raise_for_status()
        for path in ("/", _MODEL_PAGE):
            asked = time.perf_counter()
            first, text = _get(client, path)
            require("The page", "newest decision made at" in text, True)
            later = []
            while len(later) < 3 or "are being drawn" in text:
                time.sleep(1)
                seconds, text = _get(client, path)
                later.append(seconds)
            figure = (
                f"{first:.2f} s at first, then {median(later):.2f} s, at worst {max(later):.2f} s"
            )
            show(f"{path} {case}", figure)
        require("The model's page", "<img" in text, True)
        show("Its charts are there within", f"{time.perf_counter() - asked:.0f} s")
        seconds, text = _get(client, "/metrics")
        require("A scrape", "fairgauge_verdict{" in text, True)
        show(f"/metrics {case}", f"{len(text) / 1e6:.2f} MB in {seconds:.2f} s")
        show("Peak memory of that service", f"{harness.megabytes(service):.0f} MB")


def many_segments(scale: float) -> None:
    shops = [f"shop-{n}" for n in range(max(1, int(3000 * scale)))]
    with new_project() as project:
        attributes = {"sex": {}, "race": {}, "shop": {"max_values": len(shops)}}
        project.configure({"attributes": attributes}, evaluate_every="15s")
        by = ["sex", "race", ["sex", "race"]]
        project.policy({"by": by, "each": ["shop"], "evidence": None, "min_ratio": 0.8})
        now = int(project.now) // HOUR * HOUR
        _add_history(project, _ATTRIBUTES | {"shop": shops}, range(now - 3 * DAY, now, DAY))
        _measure(project, f"with {len(shops):,} segments of 17 groups")


def many_buckets(scale: float) -> None:
    days = max(1, int(90 * scale))
    with new_project() as project:
        project.configure({"attributes": [*_ATTRIBUTES], "bucket": "1m"}, evaluate_every="15s")
        rule = {"by": [*_ATTRIBUTES], "window": "30d", "evidence": None, "min_label_coverage": 0.4}
        errors = [{"name": m, "metric": m, "max_difference": 0.05} for m in ("tpr", "fpr")]
        project.policy(*(rule | limit for limit in [{"min_ratio": 0.8}, *errors]))
        now = int(project.now) // 60 * 60
        _add_history(project, _ATTRIBUTES, range(now - days * DAY, now, 60))
        _measure(project, f"with {days} days of 1-minute buckets")
