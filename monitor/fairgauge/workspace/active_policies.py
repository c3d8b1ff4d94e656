"""The policies on disk, and which of them are in force."""

import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from fairgauge.base.errors import InputError
from fairgauge.config.service import Config
from fairgauge.policy.spec.check import check_policy
from fairgauge.policy.spec.rules import Policy, Rule
from fairgauge.policy.spec.versions import PolicyFile, in_force, refuse_clashes, refuse_rewrite
from fairgauge.read.documents import read_policy_texts
from fairgauge.store.store import Store

_SETTLE_SECONDS = 0.1


class _Refusal(NamedTuple):
    """Why one policy's files on disk are not taken."""

    policy: str | None
    """The policy's name, or None if a file is too broken to tell."""
    message: str
    files: list[PolicyFile]
    """Versions of that policy, which show whose it is."""
    unparsed: str = ""
    """The text of the file, if it could not be parsed."""


class ActivePolicies:
    """The policy files as last read. A policy whose files are refused stays as it was."""

    def __init__(self, path: Path | None, config: Config, store: Store) -> None:
        self._path, self._config, self._store = path, config, store
        self._texts: dict[str, str] | None = None
        self.files: list[PolicyFile] | None = None if path else []
        """The last good set; None if there has been none since the start."""
        self._parsed: list[PolicyFile] | None = self.files
        """The last set that could be parsed, even if it was then refused."""
        self._refusals: list[_Refusal] = []
        self._held: set[str | None] = set()
        """The policies that stay as they were, because a file of theirs is refused."""

    @property
    def error(self) -> str | None:
        """Why some of what is on disk now is being refused."""
        return self.error_for(None)

    @property
    def refused(self) -> set[str | None]:
        """The names of the policies that are being refused."""
        return {refusal.policy for refusal in self._refusals}

    def error_for(self, models: Collection[str] | None) -> str | None:
        """The `error` as a team may read it: in full only for policies of its models alone."""
        messages = [
            refusal.message if models is None else self._for_team(refusal, {*models})
            for refusal in self._refusals
        ]
        return "\n".join(dict.fromkeys(message for message in messages if message)) or None

    def _for_team(self, refusal: _Refusal, models: set[str]) -> str | None:
        named = {name for rule in _rules_in(refusal.files) for name in rule.model}
        if named and not named & {*models, "*"}:
            return None
        # A file that cannot be parsed may be another team's, which began as a copy of this one's.
        words = {*re.findall(r"[\w.*-]+", refusal.unparsed)}
        others = {*self._config.models, "*"} - models
        is_shared = any({*re.findall(r"[\w.*-]+", name)} <= words for name in others)
        if not named or not named <= models or (refusal.unparsed and is_shared):
            return "A policy file is refused. The service's log says why."
        if not refusal.unparsed:
            # Checked again, since a message offers the names that the configuration has.
            config = self._config_for(models, refusal.files)
            try:
                for file in refusal.files:
                    check_policy(file, config)
            except InputError as error:
                return str(error)
        return refusal.message

    def _config_for(self, models: set[str], refused: list[PolicyFile]) -> Config:
        """The configuration with only a team's models, and the receivers of its rules."""
        rules = [rule for rule in _rules_in([*(self.files or ()), *refused]) if rule.models(models)]
        named = {name for rule in _rules_in(refused) for name in rule.receivers or ()}
        receivers = tuple(
            receiver
            for receiver in self._config.receivers
            if receiver.name in named
            or any(rule.is_sent_to(receiver, rule.severity) for rule in rules)
        )
        kept = {name: model for name, model in self._config.models.items() if name in models}
        return self._config.model_copy(update={"models": kept, "receivers": receivers})

    def reload(self) -> None:
        """Read the files again. Each policy's are taken together, or else it stays as it was."""
        if self._path is None:
            return
        try:
            texts = read_policy_texts(self._path)
            if not texts:
                raise InputError(f"{self._path}: no policy files (*.yaml) in this folder")
        except InputError as error:
            self._refusals, self._texts = [_Refusal(None, str(error), [])], None
            return
        if texts == self._texts:
            return
        if self.files is not None:
            # A save in progress can look like a shorter policy, or a withdrawn one.
            time.sleep(_SETTLE_SECONDS)
            with suppress(InputError):
                if texts != read_policy_texts(self._path):
                    return
        self._take(texts)

    def _take(self, texts: dict[str, str]) -> None:
        last_good = self.files or []
        earlier = [*last_good, *self._store.policies.running().values()]
        parsed, refusals = _parse(texts, earlier)
        parsed = [*map(self._store.policies.fit, parsed)]
        if not refusals:
            self._parsed = _distinct(parsed)
        elif self._parsed is not None:
            self._parsed = _distinct(parsed + self._parsed)
        refusals += self._check(parsed)
        held = {refusal.policy for refusal in refusals}
        good = [file for file in parsed if file.policy.name not in held]
        if None in held:  # That file may be any policy's, so none is withdrawn.
            held |= {file.policy.name for file in earlier} - {file.policy.name for file in good}
        self._texts, self._refusals, self._held = texts, refusals, held
        if good or self.files is not None:
            self.files = good + [file for file in last_good if file.policy.name in held]

    def _check(self, files: list[PolicyFile]) -> Iterator[_Refusal]:
        """Refuse each policy whose files do not fit each other, the configuration or the record."""
        for name in dict.fromkeys(file.policy.name for file in files):
            versions = [file for file in files if file.policy.name == name]
            try:
                refuse_clashes(versions)
                for file in versions:
                    check_policy(file, self._config)
                    refuse_rewrite(file, self._store.policies.version(name, file.policy.version))
            except InputError as error:
                yield _Refusal(name, str(error), versions)

    def load(self) -> None:
        """Read the files for the first time. Bad ones are an error if nothing else is there."""
        self.reload()
        empty = self._path is not None and self._path.is_dir() and not any(self._path.iterdir())
        if self.error and not (empty or self.files or self._store.policies.running()):
            raise InputError(self.error)

    def at(self, time: float) -> dict[str, PolicyFile]:
        """The versions in force at a time, by policy."""
        running = self._store.policies.running(time)
        if self.files is None:
            return running
        held = {name: file for name, file in running.items() if name in self._held}
        return dict(sorted((held | in_force(self.files, running, time)).items()))

    def with_hindsight(self, time: float) -> dict[str, PolicyFile]:
        """The versions to assume at a time for the policies that had never been in force by then.

        A policy's first recorded version holds back to its own date, so that a file which is
        backdated, or removed, afterwards changes nothing there.
        """
        chosen = in_force(self.files or (), {}, time)
        for name, first in self._store.policies.first_switches().items():
            if first.at <= time:
                chosen.pop(name, None)
            elif first.file and first.file.starts <= time:
                chosen[name] = first.file
        return dict(sorted(chosen.items()))

    def to_enforce(self, now: float) -> dict[str, PolicyFile]:
        """The versions to put in force. An outdated replica keeps those that a newer one chose."""
        outdated = self._store.leadership.is_outdated()
        return self._store.policies.running() if outdated else self.at(now)

    def from_time(self, time: float) -> list[Policy] | None:
        """Every version that is or may be in force at this time or later.

        None if that cannot be known, because the files have not been readable since the start.
        """
        running = self._store.policies.running()
        if self._parsed is None and running:
            return None
        on_disk = [*(self.files or ()), *(self._parsed or ())]
        files = [*running.values(), *self.at(time).values()]
        files += in_force(self._parsed or (), {}, time).values()
        return [file.policy for file in files + [file for file in on_disk if file.starts > time]]


def _parse(
    texts: dict[str, str], earlier: list[PolicyFile]
) -> tuple[list[PolicyFile], list[_Refusal]]:
    """The files that can be parsed, and a refusal for each policy that another may belong to."""
    parsed, refusals = [], []
    for source, text in texts.items():
        try:
            parsed.append(PolicyFile.parse(text, source))
        except InputError as error:
            for name in _likely_policies(source, text, earlier) or [None]:
                versions = [file for file in earlier if file.policy.name == name]
                refusals.append(_Refusal(name, str(error), versions, text))
    return parsed, refusals


def _likely_policies(source: str, text: str, earlier: list[PolicyFile]) -> set[str]:
    """The policy that a broken file names, and any that a file of its name has held."""
    names = {file.policy.name for file in earlier if Path(file.source).name == Path(source).name}
    if stated := re.search(r"^policy: *['\"]?(.*?)['\"]? *(#.*)?$", text, re.MULTILINE):
        names.add(stated[1])
    return names


def _distinct(files: list[PolicyFile]) -> list[PolicyFile]:
    return [*{file.sha256: file for file in files}.values()]


def _rules_in(files: Iterable[PolicyFile]) -> list[Rule]:
    return [rule for file in files for rule in file.policy.rules]
