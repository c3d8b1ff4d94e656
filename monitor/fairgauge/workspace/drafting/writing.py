"""The text of a new configuration, and writing some files so that none is left half written."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fairgauge.base.errors import InputError
from fairgauge.config.definition import Definition
from fairgauge.policy.spec.check import check_policy
from fairgauge.policy.spec.versions import PolicyFile
from fairgauge.read.documents import parse_config_offline
from fairgauge.workspace.drafting.draft import Draft
from fairgauge.workspace.drafting.sources import variable_note
from fairgauge.workspace.drafting.surveying import Drafted
from fairgauge.workspace.drafting.yaml_text import block, without_variables

LISTEN = "127.0.0.1:8470"
RULES_FOLDER = "rules"
_KEY_ORDER = ("favourable", "classes", "decision_values", "label_values", "threshold", "rank")
_EXAMPLES = """
# kafka:
#   bootstrap_servers: localhost:9092
#   topics: [decisions, labels]

# receivers:
#   - {name: ops, kind: webhook, url: "http://127.0.0.1:9000/hook"}
"""


def settings_to_write(draft: Draft) -> Definition:
    """A draft's settings, with those first that whoever reads the file must see."""
    first = {key: draft.settings[key] for key in _KEY_ORDER if key in draft.settings}
    settings: dict[str, Any] = without_variables(first | draft.settings)
    if not any(settings["attributes"].values()):
        settings["attributes"] = [*settings["attributes"]]
    return settings


def _comments(to_check: Sequence[str]) -> str:
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in to_check)
    return "".join(f"# To check: {line}\n" for line in printable)


def new_files(path: Path, drafted: Drafted, policies: Mapping[str, str]) -> dict[Path, str]:
    """A new configuration and its policies, checked. The configuration comes last."""
    folder, text = path.parent / RULES_FOLDER, _config_text(drafted, has_rules=bool(policies))
    config, _ = parse_config_offline(text, "the draft")
    for name, policy in policies.items():
        if (folder / name).exists():
            raise InputError(
                f"{folder / name} already exists; move it, or choose a folder with --output"
            )
        if not name.endswith(".test.yaml"):
            check_policy(PolicyFile.parse(policy, name), config)
    return {folder / name: policy for name, policy in policies.items()} | {path: text}


def _config_text(drafted: Drafted, has_rules: bool) -> str:
    text = _comments(drafted.lines_to_check())
    text += f"listen: {LISTEN}\nstore: sqlite:///fairgauge.db\n"
    text += f"{'' if has_rules else '# '}rules: {RULES_FOLDER}/\n\n"
    if source := drafted.source:
        if source.variable:
            text += variable_note(*source.variable) + "\n"
        text += block({"sources": [source.entry()]}, 2) + "\n"
    text += "# `favourable` is the decision that people want: negative for fraud or risk flags.\n"
    models = {draft.name: settings_to_write(draft) for draft in drafted.drafts}
    return text + block({"models": models}, 3) + _EXAMPLES


def write_all(files: Mapping[Path, str]) -> None:
    """Write every file or none. They take their places in order, each in one step."""
    targets = {path.resolve(): text.encode() for path, text in files.items()}
    before = {path: path.read_bytes() for path in targets if path.exists()}
    placed: list[Path] = []
    try:
        for path, content in targets.items():
            _stage(path, content)
        for path in targets:
            _staged(path).replace(path)
            placed.append(path)
    except BaseException:
        for path in reversed(placed):
            if path in before:
                _stage(path, before[path])
                _staged(path).replace(path)
            else:
                path.unlink()
        raise
    finally:
        for path in targets:
            with suppress(OSError):
                _staged(path).unlink()


def _staged(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}")  # The service passes over hidden files.


def _stage(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with _staged(path).open("wb") as file:
        if path.exists():  # Before the content, which may hold the user's secrets.
            shutil.copymode(path, _staged(path))
            with suppress(PermissionError):
                os.chown(_staged(path), path.stat().st_uid, path.stat().st_gid)
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
