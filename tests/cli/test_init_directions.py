"""`init` never guesses which way is better, and whoever follows the manual has said it."""

import io
import re

import pytest
import yaml

from fairgauge.config.model import Model
from fairgauge.workspace.drafting.policies import POLICIES
from support.project import run

HEADERS = {
    "flag": ("decision", lambda n: n % 2),
    "classes": ("decision", lambda n: ("approve", "refer", "deny")[n % 3]),
    "price": ("apr", lambda n: 5 + n / 10),
    "both": ("decision,apr", lambda n: f"{n % 2},{5 + n / 10}"),
    "rank": ("rank", lambda n: 1 + n),
}


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def init(tmp_path):
    def init(kind, *options):
        header, cells = HEADERS[kind]
        rows = [f"{n},2026-01-05,{'FM'[n % 2]},{cells(n)}" for n in range(40)]
        (tmp_path / "log.csv").write_text("\n".join([f"id,time,sex,{header}", *rows]))
        result = run("init", tmp_path / "log.csv", "--output", tmp_path, *options)
        if result.status:
            return result, None
        return result, yaml.safe_load((tmp_path / "fairgauge.yaml").read_text())["models"]["model"]

    return init


def test_overrides_are_not_drafted_on_a_guess(tmp_path):
    refused = run("init", "--policy", "overrides", "--output", tmp_path)
    assert (refused.status, [*tmp_path.iterdir()]) == (2, [])
    assert "needs --favourable" in refused.err
    rows = (
        f"{n},2026-01-05,{'FM'[n % 2]},{'pass' if n % 3 else 'fail'},{n % 2}" for n in range(60)
    )
    (tmp_path / "log.csv").write_text("\n".join(["id,time,sex,recommendation,decision", *rows]))
    drafted = run("init", tmp_path / "log.csv", "--output", tmp_path)
    assert "Nothing judges who overrules recommendation" in " ".join(drafted.out.split())


@pytest.mark.parametrize("policy", [policy for policy in POLICIES if policy != "overrides"])
def test_no_policy_makes_it_guess(tmp_path, policy):
    result = run("init", "--policy", policy, "--output", tmp_path)
    assert "favourable" not in str(yaml.safe_load((tmp_path / "fairgauge.yaml").read_text()))
    assert ("To check: It is not stated" in result.out) == (policy != "ranking")


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        ("flag", ["`favourable: positive`"]),
        ("classes", ["`favourable: CLASS`"]),
        ("price", ["models.model.values.apr"]),
        ("both", ["`favourable: positive`", "models.model.values.apr"]),
        ("rank", []),
    ],
)
def test_without_an_answer_it_names_each_line_to_add(init, kind, lines):
    result, model = init(kind)
    assert "favourable" not in str(model)
    asked = [line for line in result.out.splitlines() if "It is not stated" in line]
    assert all(words in line for words, line in zip(lines, asked, strict=True))


@pytest.mark.parametrize(
    ("kind", "answers", "favourable", "values"),
    [
        ("flag", ["negative"], "negative", None),
        ("classes", ["approve"], "approve", None),
        ("classes", ["approve,Refer"], ["approve", "refer"], None),
        ("both", ["positive", "lower"], "positive", {"apr": {"favourable": "lower"}}),
    ],
)
@pytest.mark.parametrize("is_asked", [False, True])
def test_it_writes_what_it_is_given_or_told(
    init, monkeypatch, is_asked, kind, answers, favourable, values
):
    options = [word for answer in answers for word in ("--favourable", answer)]
    if is_asked:  # The first answer is a mistake, and the last takes the policy on offer.
        monkeypatch.setattr("sys.stdin", Terminal("\n".join(["yes", *answers, "", ""])))
    result, model = init(kind, *([] if is_asked else options))
    assert (model["favourable"], model.get("values")) == (favourable, values)
    assert "It is not stated" not in result.out


def test_an_empty_answer_leaves_it_open(init, monkeypatch):
    monkeypatch.setattr("sys.stdin", Terminal("\n\n"))
    assert "favourable" not in init("flag")[1]


def test_a_word_that_does_not_fit_the_model_writes_nothing(init, tmp_path):
    result, _ = init("classes", "--favourable", "negative")
    assert (result.status, "not one of the classes" in result.err) == (2, True)
    assert not (tmp_path / "fairgauge.yaml").exists()


def test_every_model_that_is_shipped_or_shown_states_its_directions(root):
    texts = [
        text
        for page in (root / "README.md", *root.glob("docs/*.md"))
        for text in re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    ]
    texts += [p.read_text() for p in (*root.glob("deploy/*.yaml"), *root.glob("helm/*/ci/*.yaml"))]
    documents = [each for each in map(yaml.safe_load, texts) if isinstance(each, dict)]
    models = [
        Model.model_validate(settings)
        for document in documents
        for settings in document.get("config", document).get("models", {}).values()
    ]
    assert len(models) >= 9
    for model in models:
        assert model.has_direction, model
        assert all(value.favourable for value in model.values.values()), model


def test_every_command_in_the_manual_that_judges_decisions_states_the_direction(root):
    commands = [
        command
        for page in (root / "README.md", *root.glob("docs/*.md"))
        for text in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
        for command in text.replace("\\\n", "").splitlines()
        if re.match(r"fairgauge (init|audit|experiment) ", command)
    ]
    assert len(commands) >= 6
    assert [each for each in commands if not re.search("--favourable|--config|--add", each)] == []


def test_a_rule_test_takes_what_it_leaves_out_from_the_configured_model(tmp_path):
    assert run("init", "--favourable", "positive", "--output", tmp_path).status == 0
    tests, config = tmp_path / "rules" / "starter.test.yaml", tmp_path / "fairgauge.yaml"
    tests.write_text(tests.read_text().replace("favourable: positive\n", ""))
    assert run("rules", "test", "--config", config).status == 0
    config.write_text(config.read_text().replace("favourable: positive\n    ", ""))
    result = run("rules", "test", "--config", config)
    assert (result.status, "which decision people want" in result.out) == (1, True)

    tests.write_text(f"favourable: approve\n{tests.read_text()}")
    assert "favourable: must be positive or negative" in run("rules", "test", tests).err
