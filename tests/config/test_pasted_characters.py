"""A document that fails for a character that only looks like YAML's own is told which."""

import pytest

from fairgauge.base.errors import InputError
from fairgauge.config.documents import parse_document
from fairgauge.config.model import Model

CLEAN = "threshold: 0.5\nattributes:\n  - sex\n  - race\nbucket: 1d\n"


@pytest.mark.parametrize(
    ("plain", "pasted", "words"),
    [
        ("threshold: ", "threshold:\u00a0", r"line 1: .* no-break space \(U\+00A0\)"),
        ("bucket: ", "bucket:\u202f", "line 5: .* narrow no-break space"),
        ("  - ", "\u00a0\u00a0- ", "line 3: .* no-break space"),
        ("bucket", "\u200bbucket", "line 5: .* zero width space.*delete it"),
        ("  - race", "\u2013 race", "line 4: .* en dash.*type -"),
        ("1d", "\u201c1d\u201d", 'line 5: .* left double quotation mark.*type "'),
        ("bucket:", "bucket\uff1a", "line 5: .* fullwidth colon"),
        ("race", "ra\x0bce", r"line 4: .*U\+000B"),
    ],
)
def test_the_character_and_its_line_are_named(plain, pasted, words):
    with pytest.raises(InputError, match=words):
        parse_document(Model, CLEAN.replace(plain, pasted), "m.yaml")


@pytest.mark.parametrize(
    "harmless",
    ["# a\u00a0note\n", 'fields: {id: "the \u201cid\u201d"}\n', "classes: [a\u2013b, c]\n"],
)
def test_one_that_does_no_harm_is_not_blamed(harmless):
    with pytest.raises(InputError, match="treshold: is not a key here"):
        parse_document(Model, harmless + CLEAN.replace("threshold", "treshold"), "m.yaml")
