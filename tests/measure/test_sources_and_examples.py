"""Every module of statistics names its source, and has an example that runs."""

import doctest
import importlib
import pkgutil
import re

import pytest

import fairgauge.measure

NOT_STATISTICS = {"estimators", "metrics", "protocol", "unlabelled", "flow.followed"}
"""These hold names, tables and interfaces, or only arrange counts."""
_PREFIX = "fairgauge.measure."
STATISTICS = [
    module.name.removeprefix(_PREFIX)
    for module in pkgutil.walk_packages(fairgauge.measure.__path__, _PREFIX)
    if not module.ispkg and module.name.removeprefix(_PREFIX) not in NOT_STATISTICS
]
_CITATION = r'[A-Z]\w+(?: and others)? \(\d{4}\), "[^"]+"'
_OUR_METHOD = r"fairgauge's own .* builds on "


@pytest.mark.parametrize("name", STATISTICS)
def test_a_statistic_cites_its_source_or_says_what_it_builds_on(name):
    paragraphs = importlib.import_module(_PREFIX + name).__doc__.split("\n\n")
    (source,) = (" ".join(text.split()) for text in paragraphs if text.startswith("Source:"))
    assert re.search(_CITATION, source) or re.search(_OUR_METHOD, source)


@pytest.mark.parametrize("name", STATISTICS)
def test_a_statistic_has_an_example_that_gives_what_it_shows(name):
    module = importlib.import_module(_PREFIX + name)
    examples = doctest.DocTestParser().get_examples(module.__doc__)
    assert any(example.want for example in examples), "it has no example that shows a result"
    assert doctest.testmod(module).failed == 0
