"""Reads the configuration and the policy files from disk."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from fairgauge.base.errors import InputError, quote, suggest
from fairgauge.base.limits import MAX_DOCUMENT_BYTES
from fairgauge.config.documents import KeyPath, parse_document
from fairgauge.config.service import SQLITE_PREFIX, Config, checked_store, unused_secret
from fairgauge.policy.alerts.backtest import stages
from fairgauge.policy.spec.kinds import ModelKind
from fairgauge.policy.spec.limits import refuse_unbreakable_limits
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile, refuse_clashes

Differences = Callable[[ModelKind], Iterable[str]]

_TEST_ENDINGS = (".test.yaml", ".test.yml")
_DEEPEST_FOLDER = 8
_UNUSED_OFFLINE: dict[str | int, str] = {
    "store": SQLITE_PREFIX + "unset",
    "listen": "127.0.0.1:8470",
    "external_url": "http://unset.invalid",
    "tls": "unset",
}
"""Valid values for the settings that only a running service needs."""


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(data) > MAX_DOCUMENT_BYTES:
            raise InputError(f"{path}: larger than {MAX_DOCUMENT_BYTES:,} bytes")
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None


def load_config(path: Path, *, connects: bool = False, uses: Collection[str] = ()) -> Config:
    """Read fairgauge.yaml. Only a caller that `connects` needs secrets in its environment.

    A caller that connects to only some systems names the keys that it `uses`, such as
    `bootstrap_servers`.
    """
    return parse_document(
        Config,
        read_config_text(path),
        str(path),
        os.environ,
        lambda key: None if connects or set(key) & set(uses) else unused_secret(key),
    )


def read_config_text(path: Path) -> str:
    if not path.exists():
        raise InputError(f"{path}: no such file; name one with --config, or run `fairgauge init`")
    return read_text(path)


def parse_config_offline(text: str, source: str) -> tuple[Config, list[str]]:
    """A configuration for a caller that opens no store, with the keys whose variables are unset.

    Only variables that say what a model or a rule is must be set.
    """
    unset = []

    def stand_in(key: KeyPath) -> str | None:
        unset.append("".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in key))
        return _UNUSED_OFFLINE.get(key[0]) or unused_secret(key)

    config = parse_document(Config, text, source, os.environ, stand_in)
    return config, [key.lstrip(".") for key in unset]


def store_location(url: str, folder: Path) -> Path | str:
    """A SQLite file's path, or a PostgreSQL URL as it is."""
    url = checked_store(url)
    return folder / url.removeprefix(SQLITE_PREFIX) if url.startswith(SQLITE_PREFIX) else url


def _yaml_files(folder: Path, depth: int = 0) -> Iterator[Path]:
    # A Kubernetes ConfigMap keeps every file a second time under `..data`.
    try:
        entries = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError as error:
        raise InputError(f"{folder}: cannot be read: {error.strerror}") from None
    for path in entries:
        if path.is_dir():
            if depth == _DEEPEST_FOLDER:
                raise InputError(f"{path}: more than {_DEEPEST_FOLDER} folders deep")
            yield from _yaml_files(path, depth + 1)
        elif path.suffix.lower() in (".yaml", ".yml"):
            yield path


def yaml_files(path: Path, *, tests: bool) -> list[Path]:
    """The file itself, or a folder's policies or tests."""
    if not path.is_dir():
        return [path]
    return [
        file for file in _yaml_files(path) if file.name.lower().endswith(_TEST_ENDINGS) == tests
    ]


def read_policy_texts(path: Path) -> dict[str, str]:
    return {str(file): read_text(file) for file in yaml_files(path, tests=False)}


def parse_policies(path: Path, texts: dict[str, str]) -> list[PolicyFile]:
    if not texts:
        raise InputError(f"{path}: no policy files (*.yaml) in this folder")
    files = [PolicyFile.parse(text, source) for source, text in texts.items()]
    refuse_clashes(files)
    for file in files:
        refuse_unbreakable_limits(file)
    return files


def ready_made() -> Path:
    """The folder of ready-made policies: in the wheel, or at the top of a checkout."""
    package = Path(__file__).parents[1]
    return package / "rules" if (package / "rules").is_dir() else package.parents[1] / "rules"


def names_ready_made(path: Path) -> bool:
    """Whether a path is only a name, such as `overrides`, that no file or folder here has."""
    return path.name == str(path) and not path.suffix and not path.exists()


def _ready_made_file(name: str) -> Path:
    files = {file.stem: file for file in yaml_files(ready_made(), tests=False)}
    if name not in files:
        raise InputError(
            f"{name}: no such file, folder or ready-made policy; {suggest(name, files)}"
        )
    return files[name]


def load_policies(path: Path) -> list[PolicyFile]:
    return parse_policies(path, read_policy_texts(path))


def _is_of_its_kind(rule: Rule, differences: Differences, notices: list[str]) -> bool:
    if rule.only_for and (difference := next(iter(differences(rule.only_for)), None)):
        notices.append(f"Rule {rule.name} is left out, since the model {difference}.")
        return False
    return True


def policies_for_a_file(
    path: Path, model: str | None, notices: list[str], differences: Differences
) -> list[Policy]:
    """The versions in force today, with only the rules that apply to the audited model.

    `path` may be the name of a ready-made policy.
    `differences` says how that model is not of the kind that a rule is `only_for`.
    """
    now = time.time()
    files = load_policies(_ready_made_file(path.name) if names_ready_made(path) else path)
    ((_, _, policies),) = stages(files, now, now)
    named = sorted({name for p in policies for rule in p.rules for name in rule.model} - {"*"})
    if model is None and len(named) > 1:
        raise InputError(f"{path}: has rules for several models; use --model: {', '.join(named)}")
    chosen, has_rules, left_out = [], False, list[str]()
    for policy in policies:
        applicable = [rule for rule in policy.rules if model is None or rule.models([model])]
        applicable = [rule for rule in applicable if _is_of_its_kind(rule, differences, left_out)]
        has_rules |= bool(applicable)
        notices += [
            f"Rule {r.name} is about drift, so a file cannot test it."
            for r in applicable
            if r.is_drift
        ]
        notices += [
            f"Rule {r.name} follows a rollout over time, so a file cannot test it. Before a "
            "release, use `audit --champion` with --max-change."
            for r in applicable
            if r.compares_versions
        ]
        if judged := tuple(rule for rule in applicable if not rule.has_baseline):
            chosen.append(policy.model_copy(update={"rules": judged}))
    notices += left_out
    if chosen:
        return chosen
    if left_out:
        whom = "this model" if model is None else quote(model)
        raise InputError(f"{path}: no rule applies to {whom}. {' '.join(notices)}")
    if model is None or has_rules:
        raise InputError(
            f"{path}: has no rule in force that an audit can test. A drift rule compares two "
            "periods, as `previous_version` does two versions over time, and an audit sees one; "
            "load the data and use `fairgauge rules backtest`"
        )
    raise InputError(f"{path}: no rule applies to {quote(model)}; {suggest(model, named)}")
