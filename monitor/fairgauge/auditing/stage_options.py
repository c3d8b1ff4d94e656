"""What `--stage` goes with, and the runs that it stands for."""

from collections.abc import Sequence

from fairgauge.auditing.options import AuditOptions
from fairgauge.auditing.runs import PASSED_STAGE, Run
from fairgauge.auditing.sample_options import refuse_given
from fairgauge.base.errors import InputError
from fairgauge.base.limits import MAX_STAGES
from fairgauge.read.tables.header import loose
from fairgauge.report.funnel import OVERALL

_DECIDING = ("decision", "score", "threshold", "top_k", "top_percent", "classes", "rank", "per")
_NOT_WITH_STAGES = {
    **dict.fromkeys(_DECIDING, "each stage's column is its decision"),
    **dict.fromkeys(
        ("label", "estimate_labels"),
        "the truth is known only of those who got through, and is not the same for every stage",
    ),
    **dict.fromkeys(
        ("value", "actual"), "a number belongs to one stage; audit it by itself, with --where"
    ),
    "champion": "a gate needs two decisions on the same people, and each stage has other people",
    "model_column": (
        "one audit follows one funnel; pick it with --where, or judge by a rule with `each`"
    ),
}


def refuse_beside_stages(options: AuditOptions) -> None:
    """Refuse what has no sound meaning for a funnel."""
    names = [*map(loose, options.stage)]
    if len(names) == 1:
        raise InputError(
            "a funnel needs --stage twice or more, with a row for each person and a column for "
            "each stage; give one stage as --decision"
        )
    if len(names) > MAX_STAGES:
        raise InputError(f"a funnel may have at most {MAX_STAGES} stages")
    for column, name in zip(options.stage, names, strict=True):
        if names.count(name) > 1:
            raise InputError(f"--stage names {column} twice")
        if name in map(loose, options.attributes_to_read):
            raise InputError(f"column {column} cannot be a stage and an attribute too")
    refuse_given("--stage", options.stage, _NOT_WITH_STAGES, options)
    model = options.definition
    if model.classes or model.rank or model.values or options.judges_scores:
        raise InputError(
            "a stage is passed or not, so --stage goes with no --config or --rules that is about "
            "classes, ranks, values or scores"
        )


def stage_runs(columns: Sequence[str]) -> list[Run]:
    """A run for each stage, and last the one from first to last."""
    runs = []
    for index, column in enumerate(columns):
        name = f"{column} (stage {index + 1})" if loose(column) == OVERALL else column
        runs.append(Run(name, PASSED_STAGE, stages=range(index, index + 1)))
    return [*runs, Run(OVERALL, PASSED_STAGE, stages=range(len(columns)))]
