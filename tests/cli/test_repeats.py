"""An option that is given twice takes both values or is refused. None drops one in silence."""

import pytest
import typer

from fairgauge.cli.main import build_app
from support.project import run


def single_options(command, path=()):
    for name, inner in getattr(command, "commands", {}).items():
        yield from single_options(inner, (*path, name))
    for option in command.params:
        if option.param_type_name == "option" and not (option.is_flag or option.multiple):
            yield path, option.opts


def test_every_option_that_takes_one_value_refuses_a_second(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = list(single_options(typer.main.get_command(build_app())))
    assert {("erase",), ("alerts", "close"), ("rules", "check")} <= {path for path, _ in options}
    for path, names in options:
        result = run(*path, f"{names[0]}=x", names[-1], "y")
        assert result.status == 2
        assert f"{names[0]} takes one value, but was given 2 times" in result.err, (path, names)


@pytest.mark.parametrize(("second", "status"), [("sex=M", 2), ("race=A", 0)])
def test_an_attribute_has_one_reference(tmp_path, second, status):
    path = tmp_path / "log.csv"
    path.write_text("sex,race,decision\nF,A,1\nM,B,0\n")
    options = [
        "-a",
        "sex",
        "-a",
        "race",
        "--decision",
        "decision",
        "--reference",
        "sex=F",
        "--reference",
    ]
    result = run("audit", path, *options, second)
    assert (result.status, "--reference names sex 2 times" in result.err) == (status, bool(status))
