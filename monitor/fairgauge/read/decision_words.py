"""What the usual words for decisions mean, such as approve, hired or fail."""

import re
from typing import Literal

from fairgauge.read.tables.header import loose

Sense = Literal["grants", "clears", "refuses", "flags", "defers"]

_SENSES: dict[Sense, str] = {
    "grants": r"approved?|accept(ed)?|grant(ed)?|hired?|offer(ed)?|select(ed)?|admit(ted)?"
    r"|eligible|shortlist(ed)?|advanced?|increased?",
    "clears": r"allow(ed)?|pass(ed)?|clear(ed)?|legit(imate)?|no(t|ne)?_(flag(ged)?|fraud|action)",
    "refuses": r"declined?|deny|denied|reject(ed)?|refused?|refusal|fail(ed)?|ineligible|no_hire"
    r"|not_(approved|selected|hired|eligible)",
    "flags": r"flag(ged)?|block(ed)?|alert(ed)?|fraud|suspicious",
    "defers": r"refer(red|ral)?|review|hold|held|escalated?|counter_?offer|conditional|challenge",
}


def sense_of(decision: str) -> Sense | None:
    word = re.sub(r"^(auto|manual)_", "", loose(decision).strip(".!"))
    return next((sense for sense, words in _SENSES.items() if re.fullmatch(words, word)), None)


def is_lenient(decision: str) -> bool:
    """Whether a decision's word lets someone through."""
    return sense_of(decision) in ("grants", "clears")
