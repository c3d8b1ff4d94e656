"""The characters that a terminal or a text's layout obeys instead of showing them."""

import re

# Tabs and line ends are not among them, nor are the joiners and marks that some scripts need.
_CONTROLS = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]"  # C0 and C1, which start every escape sequence
    r"|\r(?!\n)"  # goes back to write over the line
    r"|[\u2028\u2029]"  # line and paragraph separators
    r"|[\u202a-\u202e\u2066-\u2069]"  # changes of direction, which make 0.12 read 21.0
)


def escape_controls(text: str) -> str:
    """Text for people to read, with each control character spelt as Python spells it."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
