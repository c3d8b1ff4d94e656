"""What bytes mean where a source has them in place of text: a UUID, or that text."""

import re

_UUID_BYTES = 16
_WORDS = re.compile(r"[ -~]+|[\w .,'’/&()-]+")  # noqa: RUF001
"""No UUID of the standard is ASCII, and about one in ten million spells words of another script."""


def text_of_bytes(value: bytes) -> str:
    """Sixteen bytes as a UUID is usually written, unless they spell words. Others are UTF-8."""
    if len(value) != _UUID_BYTES:
        return value.decode(errors="backslashreplace")
    text = value.decode(errors="replace")
    return text if _WORDS.fullmatch(text) else uuid_text(value)


def uuid_text(value: bytes) -> str:
    digits = value.hex()
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"
