"""What people put on the record: their names, notes and reasons."""

import uuid
from typing import Literal

from fairgauge.base.errors import InputError
from fairgauge.counts.events import Repair

MAX_NOTE_LENGTH = 10_000


def checked_text(what: str, text: str) -> str:
    """A person's text as it can be stored. `what` names it in a refusal."""
    if not 0 < len(text.strip()) <= MAX_NOTE_LENGTH:
        raise InputError(f"the {what} must hold from 1 to {MAX_NOTE_LENGTH:,} characters")
    return text.strip().encode(errors="replace").decode()


def new_repair(
    kind: Literal["replace", "replay", "retract", "erase"],
    author: str,
    reason: str | None,
    source: str,
) -> Repair:
    reason = "" if reason is None else checked_text("reason", reason)
    source = source.encode(errors="replace").decode()
    return Repair(kind, uuid.uuid4().hex, checked_text("name", author), reason, source)
