"""No consumer adds up `Counts` its own way. import-linter sees imports, but not these calls."""

import ast
from pathlib import Path

import fairgauge

SOURCE = Path(fairgauge.__file__).parent
CONSUMERS = (
    "auditing",
    "cli",
    "mitigate",
    "notify",
    "policy/explain",
    "report",
    "service",
    "workspace",
)
GROUPING_METHODS = {"by_group", "by_period", "by_slot"}


def test_consumers_group_counts_only_through_a_measurement():
    paths = [path for folder in CONSUMERS for path in (SOURCE / folder).rglob("*.py")]
    calls = [
        f"{path.relative_to(SOURCE)}:{node.lineno}"
        for path in paths
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Call) and getattr(node.func, "attr", None) in GROUPING_METHODS
    ]
    assert len(paths) > len(CONSUMERS)
    assert calls == []
