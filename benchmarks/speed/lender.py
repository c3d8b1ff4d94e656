"""An ordinary lender's questions, beside DuckDB's recount of its log. See docs/speed.md."""

import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from itertools import product
from pathlib import Path
from statistics import median

import httpx

import harness
import lender_stores
from fairgauge.base.times import DAY, HOUR, format_time, parse_time
from fairgauge.service.jobs.monitor import Monitor
from fairgauge.workspace.view import WorkspaceView
from harness import require, show
from lender_log import DECISIONS_A_DAY, MODEL_NAME, RULES, UNFAIR_CHANNEL, WRONGED_RACE
from lender_peer import DuckDB, Record, selected_and_size
from lender_stores import YEAR, Case, Contents
from support.project import Project
from support.servers import Service

CASES = [Case(*case) for case in product(("sqlite", "postgres"), ("events", "counts"), (1, 10))]
CASES.append(Case("sqlite", "damaged", 1))
_FEWEST_A_DAY = 550
"""With fewer decisions, the smallest groups cannot be judged and the disparity may go unseen."""
_MONTH = 30 * DAY
_SECONDS_TO_START = 900


def beside_duckdb(scale: float) -> None:
    decisions_a_day = max(_FEWEST_A_DAY, int(DECISIONS_A_DAY * scale))
    patterns = os.environ.get("FAIRGAUGE_LENDER_CASES", "*").split()
    cases = [case for case in CASES if any(fnmatch(case.name, p) for p in patterns)]
    if not cases:
        sys.exit(f"FAIRGAUGE_LENDER_CASES fits none of {', '.join(case.name for case in CASES)}")
    kept = os.environ.get("FAIRGAUGE_LENDER_STORES")
    with _folder_of_stores(kept) as stores:
        for case in cases:
            folder = lender_stores.built(case, decisions_a_day, stores)
            with lender_stores.up_to_date(case, folder) as (project, contents):
                Questions(case, project, contents).ask_all()
            if not kept and case.years > 1:
                shutil.rmtree(folder)


@contextmanager
def _folder_of_stores(kept: str | None) -> Iterator[Path]:
    if kept:
        Path(kept).mkdir(parents=True, exist_ok=True)
        yield Path(kept).resolve()
    else:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder).chmod(0o755)  # PostgreSQL may run as another user.
            yield Path(folder)


def _wronged(records: list[Record]) -> dict[str, Record]:
    """Among verdicts or alerts, those of the wronged race as a whole, by their rules' names."""
    return {r["rule"]: r for r in records if r["group"] == {"race": WRONGED_RACE}}


class Questions:
    """Times each question to one store, checks the answer and shows the figure."""

    def __init__(self, case: Case, project: Project, contents: Contents) -> None:
        self._case, self._project, self._log = case, project, contents.log
        self._duckdb = DuckDB(contents, project.folder / "logs")
        self._today = contents.end // DAY * DAY
        self._end_of_hour = contents.end // HOUR * HOUR + HOUR
        self._yardstick = 0.0
        """DuckDB's seconds, once it has taken its turns with the commands."""

    def ask_all(self) -> None:
        self._commands()
        alerts = self._requests()
        for alert in alerts:
            self._explaining(alert)
        self._evaluations()

    def _show(self, work: str, seconds: float, *more: str) -> None:
        figures = f"{seconds:.3f} s, {seconds / self._yardstick:.2f} times DuckDB", *more
        show(f"{self._case.name}, {work}", "; ".join(figures))

    def _commands(self) -> None:
        contenders = {
            "DuckDB's recount of a year": self._duckdb.recount,
            "status": self._status,
            "a month's report": self._report,
            "a half year's backtest": self._backtest,
        }
        rounds = [[run() for run in contenders.values()] for _ in range(harness.ROUNDS)]
        self._yardstick = median(recount.seconds for recount, *_ in rounds)
        for work, runs in zip(contenders, zip(*rounds, strict=True), strict=True):
            peak = max(run.megabytes for run in runs)
            self._show(work, median(run.seconds for run in runs), f"peak {peak:.0f} MB")

    def _run(self, *arguments: object) -> harness.Run:
        return harness.run(*harness.FAIRGAUGE, *arguments, "-c", self._project.config)

    def _last(self, length: int) -> tuple[str, ...]:
        """The options for a period that ended at midnight."""
        return "--from", format_time(self._today - length), "--to", format_time(self._today)

    def _status(self) -> harness.Run:
        run = self._run("status", "--format", "json")
        self._check_status("status", run.answer["verdicts"])
        return run

    def _check_status(self, what: str, verdicts: list[Record]) -> None:
        self._duckdb.check_verdicts(what, verdicts)
        wronged = _wronged(verdicts)
        require(what, wronged.keys(), {rule["name"] for rule in RULES})
        require(what, wronged["month"]["status"], "breach")

    def _report(self) -> harness.Run:
        page = self._project.folder / "report.html"
        run = self._run("report", *self._last(_MONTH), "--output", page)
        races = self._duckdb.groups(["race"], self._today - _MONTH, self._today)
        selected, size = selected_and_size(races[WRONGED_RACE,])
        require("The report", f"{selected:,} of {size:,}" in page.read_text(), True)
        page.unlink()
        return run

    def _backtest(self) -> harness.Run:
        run = self._run("rules", "backtest", *self._last(183 * DAY), "--format", "json")
        alert = _wronged(run.answer["alerts"])["month"]
        require("The backtest", parse_time(alert["fired_at"]) > self._log.unfair_from, True)
        self._duckdb.check_verdicts("The backtest", alert["verdicts"])
        return run

    def _requests(self) -> list[Record]:
        """Ask a running service, and return the alerts of the two ratio rules that it raised.

        Its peak memory is shown after each request, so that a rise has its cause.
        """
        service = Service(self._project)
        service.seconds_to_start, started = _SECONDS_TO_START, time.perf_counter()
        with (
            harness.until_stopped(service),
            httpx.Client(base_url=service.url, timeout=900, trust_env=False) as client,
        ):
            self._service, self._client = service, client
            client.get("/readyz").raise_for_status()
            self._show("starting the service", time.perf_counter() - started, self._peak())
            status = self._get("the verdicts", "/v1/status").json()
            self._check_status("/v1/status", status["verdicts"])
            self._groups(["sex", "race"], "a year", YEAR)
            firing = _wronged(client.get("/v1/alerts?state=firing").json()["alerts"])
            alerts = [firing["month"], firing["year"]]
            for alert in alerts:
                self._alert(alert)
            self._groups(["state"], "a month", _MONTH)
            self._groups(["state"], "a year", YEAR)
            self._model_page()
            show(f"{self._case.name}, the service's peak", f"{harness.megabytes(service):.0f} MB")
        return alerts

    def _peak(self) -> str:
        return f"peak so far {harness.megabytes(self._service):.0f} MB"

    def _get(self, work: str, path: str, **query: object) -> httpx.Response:
        """Time a request. The figure is the first, since the service may remember for the rest."""
        seconds = []
        for _ in range(1 + harness.ROUNDS):
            started = time.perf_counter()
            response = self._client.get(path, params=query).raise_for_status()
            seconds.append(time.perf_counter() - started)
        self._show(work, seconds[0], f"again {median(seconds[1:]):.3f} s", self._peak())
        return response

    def _groups(self, by: list[str], in_words: str, length: int) -> None:
        start, end = self._end_of_hour - length, self._end_of_hour
        period = {"from": format_time(start), "to": format_time(end)}
        work = f"/v1/groups by {' and '.join(by)} for {in_words}"
        groups = self._get(work, "/v1/groups", by=by, **period).json()["groups"]
        self._duckdb.check_groups(groups, by, start, end)

    def _alert(self, alert: Record) -> None:
        whose = f"the {alert['rule']}'s alert"
        path = f"/v1/alerts/{alert['id']}/explanation"
        explanation = self._get(f"the explanation of {whose}", path).json()
        self._check_explanation(explanation)
        page = self._get(f"the page of {whose}", f"/alerts/{alert['id']}").text
        require("The alert's page", explanation["summary"] in page and "<img" in page, True)

    def _model_page(self) -> None:
        asked = time.perf_counter()
        page = self._get("the model's page", "/", model=MODEL_NAME).text
        while "are being drawn" in page:
            time.sleep(0.5)
            page = self._client.get("/", params={"model": MODEL_NAME}).raise_for_status().text
        require("The model's page", WRONGED_RACE in page and "<img" in page, True)
        self._show("its charts", time.perf_counter() - asked, self._peak())

    def _explaining(self, record: Record) -> None:
        """Time the work behind an explanation, which the service does once and keeps."""
        seconds = []
        for _ in range(harness.ROUNDS):
            self._project.restart()  # Nothing that has been read is remembered.
            view = WorkspaceView(self._project.workspace, None)
            unexplained = replace(view.alert(record["id"]), explanation=None, began=None)
            started = time.perf_counter()
            explanation = view.explanation(unexplained, time.time())
            seconds.append(time.perf_counter() - started)
            self._check_explanation(explanation)
        self._show(f"explaining the {record['rule']}'s alert afresh", median(seconds))

    def _check_explanation(self, explanation: Record) -> None:
        cause = explanation["causes"][0]
        error = abs(parse_time(explanation["began"]) - self._log.unfair_from)
        found = cause["attribute"], cause["value"], error <= 7 * DAY
        require("The explanation", found, ("channel", UNFAIR_CHANNEL, True))

    def _evaluations(self) -> None:
        """Time the service's whole round, in this process. The first reads all, and is left out."""
        monitor, seconds = Monitor(self._project.workspace), []
        for _ in range(10):
            self._project.now, started = time.time(), time.perf_counter()
            snapshot = monitor.evaluate(self._project.now)
            seconds.append(time.perf_counter() - started)
        sizes = [value for name, _, value in snapshot.fairness if name == "group_decisions"]
        end = int(snapshot.at) // HOUR * HOUR + HOUR
        for group in self._duckdb.groups(["race"], end - YEAR, end).values():
            require("The evaluation", selected_and_size(group)[1] in sizes, True)
        self._show("an evaluation when nothing has changed", median(seconds[1:]))
