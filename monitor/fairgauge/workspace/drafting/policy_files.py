"""Writes a ready-made policy out for the models that it fits."""

import re
from collections.abc import Mapping

from fairgauge.read.documents import ready_made
from fairgauge.workspace.drafting.policies import Fit, parsed_rule, parts_of
from fairgauge.workspace.drafting.yaml_text import flow


def policy_files(policy: str, name: str, fits: Mapping[str, Fit]) -> dict[str, str]:
    """A policy under some name for the models that it fits, with its tests if they still hold."""
    heading, originals = parts_of(policy)
    heading = heading.replace(f"policy: {policy}\n", f"policy: {flow([name])[1:-1]}\n")
    tests = (ready_made() / f"{policy}.test.yaml").read_text(encoding="utf-8")
    rules, is_usual = [], True
    for original in originals:
        rule = parsed_rule(policy, original)
        models_by_text: dict[str, list[str]] = {}
        for model, each in fits.items():
            for text in each.rules.get(rule.name, ()):
                models_by_text.setdefault(text, []).append(model)
        if rule.search and not models_by_text:  # The tests of the other rules still hold.
            tests = _without_tests_of(rule.name, tests)
            continue
        variants = [parsed_rule(policy, text) for text in models_by_text]
        is_usual &= bool(variants) and variants[0].of == rule.of
        is_usual &= bool(variants) and {*rule.by} <= {*variants[0].by}
        names: list[str] = []
        for variant, (text, models) in zip(variants, models_by_text.items(), strict=True):
            # Other attributes or another value need a rule of their own.
            stem = rule.name if variant.of == variants[0].of else f"{rule.name}-{variant.of}"
            names.append(f"{stem}-{models[0]}" if stem in names else stem)
            text = text.replace(f"name: {rule.name}\n", f"name: {flow(names[-1:])[1:-1]}\n")
            before, after = re.split(r'model: "\*"\n +only_for: .*\n', text)
            rules.append(f"{before}model: {flow(models)}\n{after}")
    files = {f"{name}.yaml": re.sub(r'version: "\d+"', 'version: "1"', heading) + "\n".join(rules)}
    if is_usual:
        files[f"{name}.test.yaml"] = tests.replace(f"policy: {policy}.yaml", f"policy: {name}.yaml")
    return files


def _without_tests_of(rule_name: str, tests: str) -> str:
    cases = re.split(r"(?m)^(?=  - name: )", tests)
    return "".join(case for case in cases if f" rule: {rule_name}\n" not in case).rstrip() + "\n"
