"""Chooses the ready-made policies for some drafted models, and writes them out."""

from collections.abc import Collection, Mapping, Sequence

from fairgauge.base.errors import InputError
from fairgauge.base.times import format_duration
from fairgauge.workspace.drafting.draft import Draft
from fairgauge.workspace.drafting.policies import (
    POLICIES,
    Fit,
    equip,
    fit,
    proposed_for,
    refuse_unknown,
)
from fairgauge.workspace.drafting.policy_files import policy_files

Choice = dict[str, list[str]]
"""The models that each policy is written for."""


class Offer:
    """How every ready-made policy fits every one of some drafts."""

    def __init__(self, drafts: Sequence[Draft]) -> None:
        self._drafts = drafts
        self._fits = {
            policy: {draft.name: fit(policy, draft) for draft in drafts} for policy in POLICIES
        }

    def fitted_by(self, policy: str) -> list[str]:
        return [name for name, each in self._fits[policy].items() if each.is_enough(policy)]

    def choose(self, named: Sequence[str] = (), watching: Choice | None = None) -> Choice:
        """The named policies for all the models that they fit, and for other models the best.

        No policy is chosen for a model that the user's own of that name is already `watching`.
        """
        refuse_unknown(named)
        choice = {policy: self.fitted_by(policy) for policy in named}
        for policy, models in choice.items():
            if not models:
                whys = (
                    why for each in self._fits[policy].values() for why in each.left_out.values()
                )
                raise InputError(
                    f"--policy {policy} fits no model: {'; '.join(dict.fromkeys(whys))}"
                )
        covered = {name for models in choice.values() for name in models}
        for draft in (draft for draft in self._drafts if draft.name not in covered):
            for policy in proposed_for(draft):
                if draft.name in self.fitted_by(policy):
                    choice.setdefault(policy, []).append(draft.name)
        for policy, watched in (watching or {}).items():
            choice[policy] = [name for name in choice.get(policy, ()) if name not in watched]
        return {policy: models for policy, models in choice.items() if models}

    def apply(self, choice: Choice) -> None:
        """Give the drafts what their policies need, and say which rules they go without."""
        for draft in self._drafts:
            if draft.recommendation and not draft.model.has_direction:
                draft.to_check.append(
                    f"Nothing judges who overrules {draft.recommendation.column}. For that, draft "
                    "again with --favourable."
                )
            for policy in (policy for policy, models in choice.items() if draft.name in models):
                equip(draft, policy)
                by_reason: dict[str, list[str]] = {}
                for rule, why in self._fits[policy][draft.name].left_out.items():
                    by_reason.setdefault(why.replace(f"model {draft.name}", "it"), []).append(rule)
                draft.to_check += [
                    f"Policy {policy} is written without {' and '.join(rules)}, since {why}."
                    for why, rules in by_reason.items()
                ]
                draft.to_check += [
                    f"Rule {rule} of policy {policy} does not search {', '.join(names)}, since "
                    "there could be too many subgroups."
                    for rule, names in self._fits[policy][draft.name].not_searched.items()
                ]
                draft.to_check += [
                    f"Policy {policy} waits {format_duration(delay)} for outcomes, so until "
                    f"decisions are that old, these rules are unknown: {', '.join(rules)}. Set "
                    "their `delay` to the time that yours take."
                    for delay, rules in self._fits[policy][draft.name].delayed(policy).items()
                ]

    def files(self, choice: Choice, taken: Collection[str] | None = None) -> dict[str, str]:
        """The texts of the policies and their tests, by file name.

        Beside the `taken` names of other policies, each is also named after its first model.
        """
        files: dict[str, str] = {}
        for policy, models in choice.items():
            fits: Mapping[str, Fit] = {name: self._fits[policy][name] for name in models}
            name = policy if taken is None else _free_name(policy, models[0], taken)
            files |= policy_files(policy, name, fits)
        return files


def _free_name(policy: str, model: str, taken: Collection[str]) -> str:
    stem = f"{policy}-{''.join(c if c.isalnum() or c in '-_' else '-' for c in model)[:60]}"
    names = (stem, *(f"{stem}-{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if name not in taken)
