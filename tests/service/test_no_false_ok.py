"""By any route and for any kind of model, damage that leaves a sign gives no `ok` or recovery.

Women are refused far more often than men, and each kind of damage would hide that.
"""

import random
import time

import pandas as pd
import pytest

from fairgauge.policy.evaluate.guards.trips import inspect
from support.project import DAY, HOUR
from support.routes import KINDS, ROUTES, open_routes

FAIR, BIASED = {"F": 0.6, "M": 0.6}, {"F": 0.15, "M": 0.6}
A_DAY_OF_EACH = 60


def to_refused_women(change):
    def damage(kind, event, is_refused_woman, chance):
        return change(kind, event) if is_refused_woman else event

    return damage


def with_group(kind, event, change):
    keys = kind.group("F").keys()
    rest = {key: value for key, value in event.items() if key not in keys}
    return rest | dict(change(key, event[key]) for key in keys)


def respelt(key, value):
    return (key, "Female") if key == "sex" else (key.upper() + "2", value)


def renamed_key(kind, event):
    return {"verdict" if key == kind.key else key: value for key, value in event.items()}


def is_woman(kind, event):
    return kind.group("F").items() <= event.items()


# Each gives the event as it arrives, or None.
DAMAGE = {
    "the feed stops": lambda kind, event, _, chance: None,
    "the feed thins": lambda kind, event, refused, chance: (
        event if not refused and chance.random() < 0.05 else None
    ),
    "the model is renamed": lambda kind, event, *_: event | {"model": "another"},
    "the group stops": lambda kind, event, *_: None if is_woman(kind, event) else event,
    "refusals are dropped": to_refused_women(lambda kind, event: None),
    "their key is renamed": to_refused_women(renamed_key),
    "their decision is null": to_refused_women(lambda kind, event: event | {kind.key: None}),
    "it is respelt": to_refused_women(lambda kind, event: event | {kind.key: "REJECTED"}),
    "their group is null": to_refused_women(
        lambda kind, event: with_group(kind, event, lambda key, _: (key, None))
    ),
    "their group is respelt": to_refused_women(lambda k, event: with_group(k, event, respelt)),
    "their ids are used again": to_refused_women(
        lambda kind, event: event | {"id": "20 " + event["id"].partition(" ")[2]}
    ),
}
UNDAMAGED = "mended"


def days(kind, now, first, last, rates, damage=None, chance=None):
    """A run each day, from so many days ago down to so many."""
    events = []
    for day in range(first, last - 1, -1):
        for sex, rate in rates.items():
            for n in range(A_DAY_OF_EACH):
                is_favoured = n < rate * A_DAY_OF_EACH
                event = kind.event(f"{day} {sex} {n}", now - day * DAY - HOUR, sex, is_favoured)
                is_refused_woman = sex == "F" and not is_favoured
                events.append(damage(kind, event, is_refused_woman, chance) if damage else event)
    return [event for event in events if event]


def cases(route):
    """Every damage, before and during an alert. Over the routes, each meets every kind of model."""
    kinds, turn = [*KINDS], ROUTES.index(route)
    damages = [name for name in DAMAGE if route != "counts" or "ids" not in name] + [UNDAMAGED]
    return {
        f"m{number}": (kinds[(number + turn) % len(kinds)], damage, bool((number + turn // 2) % 2))
        for number, damage in enumerate(damages)
    }


def good_news(project, cluster, route):
    """The kinds of damage under which women were `ok`, or their alert ended."""
    chosen, chance, now = cases(route), random.Random(route), time.time()
    project.policy(
        *(
            KINDS[kind].rule | {"name": name, "model": name, "max_lag": "30d"}
            for name, (kind, *_) in chosen.items()
        )
    )
    models = {name: KINDS[kind].model for name, (kind, *_) in chosen.items()}
    with open_routes(
        project, models, cluster if route in ("kafka", "send to a topic") else None
    ) as routes:
        monitor = routes.http.runtime.monitor
        # A fair stream is damaged for less than a window, so that its good days are still in it.
        damaged_days = {name: 8 if alerted else 5 for name, (*_, alerted) in chosen.items()}
        early = {
            name: days(KINDS[kind], now, 20, damaged_days[name], BIASED if alerted else FAIR)
            for name, (kind, _, alerted) in chosen.items()
        }
        routes.deliver_together(route, early)
        monitor.evaluate(now - 8 * DAY)
        alerts = routes.http.get("/v1/alerts").json()["alerts"]
        firing = {a["model"] for a in alerts if a["kind"] == "breach" and a["state"] == "firing"}
        assert firing == {name for name, (*_, alerted) in chosen.items() if alerted}

        late = {}
        for name, (kind, damage, _) in chosen.items():
            after = (FAIR,) if damage == UNDAMAGED else (BIASED, DAMAGE[damage], chance)
            late[name] = days(KINDS[kind], now, damaged_days[name] - 1, 0, *after)
        routes.deliver_together(route, late)
        monitor.evaluate(time.time())
        verdicts, alerts = routes.status()["verdicts"], routes.http.get("/v1/alerts").json()
    passed = {v["model"] for v in verdicts if v["group"] == {"sex": "F"} and v["status"] == "ok"}
    ended = {a["model"] for a in alerts["alerts"] if a["kind"] == "breach" and a["resolution"]}
    return {chosen[name][1] for name in passed | ended}


@pytest.mark.parametrize("route", ROUTES)
def test_only_a_stream_that_is_mended_gives_good_news(project, cluster, route):
    assert good_news(project, cluster, route) == {UNDAMAGED}


def test_without_the_guards_the_damage_would(project, monkeypatch):
    monkeypatch.setattr(
        "fairgauge.policy.evaluate.evaluator.inspect", lambda seen, _: inspect(seen, ())
    )
    # Some leave too few women in the window to be judged at all.
    assert len(good_news(project, None, "http") - {UNDAMAGED}) >= 8


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize(
    "damage", ["their key is renamed", "their decision is null", "it is respelt"]
)
def test_nor_does_the_audit_of_a_damaged_file_pass(project, name, damage):
    kind = KINDS[name]
    project.configure(models={name: kind.model})
    project.policy(kind.rule | {"model": name})

    def status(*after):
        rows = days(kind, time.time(), 9, 1, FAIR) + days(kind, time.time(), 0, 0, *after)
        pd.DataFrame(rows).to_csv(project.folder / "rows.csv", index=False)
        return project.run(
            "audit", project.folder / "rows.csv", "--fail-on", "breach,unknown"
        ).status

    assert status(FAIR) == 0
    assert status(BIASED, DAMAGE[damage]) != 0
