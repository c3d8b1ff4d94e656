"""Adds models, a source and policies to an existing configuration, and leaves the rest as it is."""

import codecs
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fairgauge.base.errors import InputError, StoreError
from fairgauge.config.documents import plain_document
from fairgauge.config.service import Config
from fairgauge.policy.spec.check import check_policy
from fairgauge.policy.spec.coverage import fitted
from fairgauge.policy.spec.versions import PolicyFile, in_force
from fairgauge.read.documents import (
    parse_config_offline,
    parse_policies,
    read_config_text,
    read_policy_texts,
    store_location,
)
from fairgauge.workspace.drafting.draft import Draft
from fairgauge.workspace.drafting.outcomes import Outcomes
from fairgauge.workspace.drafting.sources import SourceDraft, expanded
from fairgauge.workspace.drafting.surveying import Drafted
from fairgauge.workspace.drafting.words import positive_is_lenient
from fairgauge.workspace.drafting.writing import RULES_FOLDER, settings_to_write
from fairgauge.workspace.drafting.yaml_text import EditedText, flow
from fairgauge.workspace.store_check import check_against_store


class Addition:
    """A configuration and its policies on their way to a larger one. Nothing is written here."""

    def __init__(self, path: Path) -> None:
        self.path, self._edited = path, EditedText(read_config_text(path), str(path))
        self.old_text = self._edited.text
        self.before, self._unset = parse_config_offline(self.old_text, str(path))
        self.rules = path.parent / (self.before.rules or RULES_FOLDER)
        texts = read_policy_texts(self.rules) if self.rules.exists() else {}
        self._policies = parse_policies(self.rules, texts) if texts else []
        for file in self._policies:
            check_policy(file, self.before)
        self._new_versions: dict[str, PolicyFile] = {}
        """By the source of the file whose place each takes."""
        self.changes: list[str] = []
        """Sentences on what is changed besides the additions."""
        self.to_check: list[str] = []

    @property
    def config(self) -> Config:
        """The configuration with what has been added so far."""
        return parse_config_offline(self._edited.text, f"{self.path} with the additions")[0]

    @property
    def taken_names(self) -> set[str]:
        """The names that a new policy or its file cannot have."""
        on_disk = self.rules.iterdir() if self.rules.is_dir() else ()
        names = {file.policy.name for file in self._policies}
        return names | {path.name.partition(".")[0] for path in on_disk}

    def policies_watching(self, drafts: Sequence[Draft]) -> dict[str, list[str]]:
        """The new models that each policy in force would watch as it is."""
        models = {draft.name: draft.model for draft in drafts}
        watching = {}
        for name, file in in_force(self._policies, {}, time.time()).items():
            rules = [rule for rule in fitted(file, models).policy.rules if rule.limits]
            together = self.before.model_copy(update={"models": models})
            misfits = [file.policy.rules[index].name for index in self._misfits(file, together)]
            rules = [rule for rule in rules if rule.name not in misfits]
            watching[name] = [model for model in models if any(r.models([model]) for r in rules)]
        return {name: watched for name, watched in watching.items() if watched}

    def with_models(self, drafted: Drafted, policies: Mapping[str, str]) -> dict[Path, str]:
        """The files to write for some new models, their source, and their policies by file name."""
        if drafted.source and (name := self.source_of(drafted.source)) is not None:
            self.changes.append(f"Source {name} already reads these rows, and stays as it is.")
            drafted.source.to_check.clear()
        elif drafted.source:
            self._add_source(drafted.source)
        self._add_models(drafted.drafts)
        if policies and self.before.rules is None:
            self._edited.add_key((), "rules", f"{RULES_FOLDER}/")
        return self._files(policies)

    def _add_models(self, drafts: Sequence[Draft]) -> None:
        if len(self.before.models) == 1:
            self._name_the_only_model()
        for draft in drafts:
            self._share_label_words(draft)
            self._edited.add_key(("models",), draft.name, settings_to_write(draft), depth=2)
        config = self.config
        for file in self._policies:
            if misfits := self._misfits(file, config):
                self._keep_to_old_models(file, misfits, config)

    def _share_label_words(self, draft: Draft) -> None:
        """A source of outcomes whose rows name their models will bring a new model's too."""
        sources = self.before.sources
        if not any("label" in each.fields.model_fields_set and not each.model for each in sources):
            return
        lenient = positive_is_lenient(draft.model)
        if lenient is None or "label" in draft.columns or draft.model.classes or not draft.decides:
            return
        alike = [m for m in self.before.models.values() if positive_is_lenient(m) == lenient]
        codings = {model.label_values for model in alike if model.label_values}
        if len(codings) == 1:
            coding = draft.settings["label_values"] = codings.pop().model_dump(mode="json")
            self.to_check.append(
                f"Model {draft.name} reads outcomes as the models like it do: {flow(coding)}."
            )

    def _add_source(self, source: SourceDraft) -> None:
        entry = source.entry({each.key for each in self.before.sources})
        if "sources" in plain_document(self._edited.text, str(self.path)):
            self._edited.add_item(("sources",), entry)
        else:
            self._edited.add_key((), "sources", [entry], depth=2)
        source.name = entry["name"]

    def source_of(self, draft: SourceDraft) -> str | None:
        """The name of a configured source that reads the same rows."""
        entries = plain_document(self.old_text, str(self.path)).get("sources", [])
        for entry, source in zip(entries, self.before.sources, strict=True):
            if any(entry.get(key) != draft.settings.get(key) for key in ("table", "query")):
                continue
            key = "sql" if "sql" in draft.settings else "folder"
            written, known = draft.settings[key].rstrip("/"), entry.get(key, "").rstrip("/")
            if written == known or (not draft.variable and expanded(written) == source.location):
                return source.name
        return None

    def with_outcomes(self, source: SourceDraft, outcomes: Outcomes) -> dict[Path, str]:
        """The files to write for a source of outcomes. No other label may change its sense."""
        self._add_source(source)
        store = store_location(self.before.store, self.path.parent)
        has_no_store = "store" not in self._unset and isinstance(store, Path) and not store.exists()
        for name, coding in outcomes.label_values.items():
            if "1" in coding["negative"] and not has_no_store:
                raise InputError(
                    f"for model {name}, a 1 among these labels tells against a positive decision, "
                    "and any labels that it has had meant the opposite. If it gets no others, add "
                    f"`label_values: {flow(coding)}` to models.{name}, and run this again. "
                    "Otherwise, turn the labels round with --query"
                )
            self._edited.add_key(("models", name), "label_values", coding)
            self.changes.append(f"Model {name} gets label_values: {flow(coding)}.")
        self.to_check += outcomes.to_check
        return self._files({})

    def _files(self, new_policies: Mapping[str, str]) -> dict[Path, str]:
        """All that is to be written, checked, in an order that is valid after each file."""
        if new_policies and self.rules.is_file():
            raise InputError(
                f"{self.path}: rules: names one file, so no policy can be put beside it. Move it "
                "into a folder, and name that"
            )
        added = {self.rules / name: text for name, text in new_policies.items()}
        config = self.config
        policies = [self._new_versions.get(file.source, file) for file in self._policies]
        for path, text in added.items():
            if not path.name.endswith(".test.yaml"):
                policies.append(PolicyFile.parse(text, str(path)))
        for file in policies:
            check_policy(file, config)
        self.to_check += self._check_store(config, policies)
        changed = {Path(source): file.text for source, file in self._new_versions.items()}
        changed[self.path] = self._edited.text
        return {path: _with_its_mark(path, text) for path, text in changed.items()} | added

    def _check_store(self, config: Config, policies: Sequence[PolicyFile]) -> Iterator[str]:
        """Refuse a name that the store knows in another sense, if it can be asked."""
        try:
            if "store" not in self._unset:
                check_against_store(self.path, config, policies)
                return
        except StoreError:
            pass
        yield "The store could not be asked. Run `fairgauge rules check` where it can."

    def _name_the_only_model(self) -> None:
        """Rows that name no model go to the only one, and with a second they would be rejected."""
        (only,) = self.before.models
        document = plain_document(self.old_text, str(self.path))
        for index, source in enumerate(self.before.sources):
            if not source.model:
                self._edited.add_key(("sources", index), "model", only)
                self.changes.append(f"Source {source.name} gets `model: {only}`, as it was meant.")
        for index, topic in enumerate(self.before.kafka.topics if self.before.kafka else ()):
            if topic.model:
                continue
            topics = document["kafka"]["topics"]
            path = ("kafka", "topics", index) if isinstance(topics, list) else ("kafka", "topics")
            written = topics[index] if isinstance(topics, list) else topics
            if isinstance(written, dict):
                self._edited.add_key(path, "model", only)
            else:
                self._edited.replace(path, {"name": written, "model": only})
            self.changes.append(f"Topic {topic.name} gets `model: {only}`, as it was meant.")
        self.to_check.append(
            f"Model {only} is not the only one any more. Whatever is sent for it over HTTP, by "
            "`ingest` or by Spark must name it, or is rejected."
        )

    def _misfits(self, file: PolicyFile, config: Config) -> list[int]:
        """The indexes of a policy's rules for "*" that would be refused under a configuration."""
        misfits = []
        for index, rule in enumerate(file.policy.rules):
            if "*" in rule.model:
                alone = file.policy.model_copy(update={"rules": (rule,)})
                try:
                    check_policy(PolicyFile(file.source, file.text, alone), config)
                except InputError:
                    misfits.append(index)
        return misfits

    def _keep_to_old_models(self, file: PolicyFile, misfits: list[int], config: Config) -> None:
        """Draft a version in which the rules that a new model would break name the old ones."""
        policy, old = file.policy, [*self.before.models]
        new = [name for name in config.models if name not in old]
        rules = ", ".join(policy.rules[index].name for index in misfits)
        is_alone = sum(other.policy.name == policy.name for other in self._policies) == 1
        if policy.approved_by or policy.effective_from is not None or not is_alone:
            raise InputError(
                f'{file.source}: these rules are for `model: "*"`, and do not fit '
                f"{', '.join(new)}: {rules}. The policy is approved or dated, so it is not changed "
                f"for you. Replace it by a version in which they say `model: {flow(old)}`, and run "
                "this again. Nothing was written"
            )
        version = f"{policy.version}+{new[0]}"[:100]
        reason = f'Rules for "*" name the models that they watched before {", ".join(new)} came.'
        edited = EditedText(file.text, file.source)
        for index in misfits:
            edited.replace(("rules", index, "model"), old)
        edited.replace(("version",), version)
        if "reason" in policy.model_fields_set:
            edited.replace(("reason",), reason)
        self._new_versions[file.source] = PolicyFile.parse(edited.text, file.source)
        self.changes.append(
            f"Policy {policy.name} gets the version {version}, in which these rules name "
            f"{', '.join(old)}, since they do not fit {', '.join(new)}: {rules}."
        )


def _with_its_mark(path: Path, text: str) -> str:
    """A file's new text, with the byte order mark that reading it has dropped."""
    return "\ufeff" + text if path.read_bytes().startswith(codecs.BOM_UTF8) else text
