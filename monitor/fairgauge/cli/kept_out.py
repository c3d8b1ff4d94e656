"""Tells whoever loads events of the rows that erasures and retractions have kept out."""

from collections.abc import Mapping

from fairgauge.cli.output import plural, say, warn

TO_LOAD_THE_FILE = "To load them all the same, as with a mended mapping, use `ingest --replace`."


def _rows_were(count: int) -> str:
    return f"{plural(count, 'row')} {'was' if count == 1 else 'were'}"


def tell_kept_out(counts: Mapping[str, int], format_: str, remedy: str) -> None:
    """Say how many of `counts` were `erased` or `retracted`, and how to load the retracted."""
    if (erased := counts.get("erased")) and format_ != "json":
        say(f"{_rows_were(erased)} erased, and kept out.")
    if retracted := counts.get("retracted"):
        warn(f"WARNING: {_rows_were(retracted)} retracted, and kept out. {remedy}")


def were_any_read(counts: Mapping[str, int]) -> bool:
    """Whether some row was anything but rejected."""
    return any(map(counts.get, ("accepted", "duplicates", "erased", "retracted")))
