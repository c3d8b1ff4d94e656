"""The figures of docs/method.md, worked out from a frame of rows with no code of the product's.

A frame has a row for each decision. The groups are in `race`, or by probability in `p_<race>`.
A decision is 1 or 0, or a class, and so is a label; `label` may also hold the chance of a 1.
"""

from typing import NamedTuple

import numpy as np


class Figure(NamedTuple):
    value: float
    size: float
    """The denominator; under probabilities, how many people of known group would say as much."""


def fraction(rows, rule):
    """What each row adds to the numerator and to the denominator of the rule's metric."""
    metric, everyone = rule["metric"], np.ones(len(rows))
    if metric == "exposure":
        return 1 / np.log2(1 + rows["rank"].to_numpy()), everyone
    if metric == "refused_despite_passing":
        passed = (rows["recommendation"] == "pass").to_numpy().astype(float)
        return passed * (1 - rows["decision"].to_numpy()), passed
    if metric.startswith("mean"):
        value, error = rows["apr"].to_numpy(), (rows["apr"] - rows["paid"]).to_numpy()
        numbers = {"mean": value, "mean_error": error, "mean_absolute_error": abs(error)}[metric]
        return np.nan_to_num(numbers), np.isfinite(numbers).astype(float)

    labelled = rows["label"].notna().to_numpy().astype(float)
    if "class" in rule:
        yes = (rows["decision"] == rule["class"]).to_numpy().astype(float)
        true = (rows["label"] == rule["class"]).to_numpy().astype(float)
    else:
        yes = rows["decision"].to_numpy().astype(float)
        true = np.nan_to_num(rows["label"].to_numpy().astype(float))
    no, false = 1 - yes, labelled - true
    return {
        "selection_rate": (yes, everyone),
        "tpr": (yes * true, true),
        "fpr": (yes * false, false),
        "precision": (yes * true, yes * labelled),
        "accuracy": (yes * true + no * false, labelled),
    }[metric]


def auc(rows):
    positive, negative = (rows["score"][rows["label"] == label].to_numpy() for label in (1, 0))
    return float((np.sign(positive[:, None] - negative).mean() + 1) / 2)


def of_recorded_groups(rows, rule):
    """Each race's figure."""
    figures = {}
    for race, members in rows.groupby("race"):
        if rule["metric"] == "auc":
            figures[race] = Figure(auc(members), len(members))
            continue
        total, size = (column.sum() for column in fraction(members, rule))
        if size > 0.5:  # Estimated labels can leave less than a person.
            figures[race] = Figure(total / size, size)
    return figures


def of_probable_groups(rows, rule):
    """Each race's figure, by least squares on the probabilities or weighted by them."""
    columns = [name for name in rows.columns if name.startswith("p_")]
    chances, parts = rows[columns].to_numpy(), np.column_stack(fraction(rows, rule))
    people, weighted = chances.sum(axis=0), chances.T @ parts
    fitted = np.linalg.lstsq(chances, parts, rcond=None)[0] * people[:, None]
    totals, sizes = (weighted if rule.get("estimator") == "weighted" else fitted).T
    information = np.minimum(1 / (people * np.linalg.pinv(chances.T @ chances).diagonal()), 1)
    effective = np.minimum(sizes, weighted[:, 1]) * information
    return {
        name.removeprefix("p_"): Figure(total / size, informative)
        for name, total, size, informative in zip(columns, totals, sizes, effective, strict=True)
    }


def of_groups(rows, rule):
    return of_recorded_groups(rows, rule) if "race" in rows else of_probable_groups(rows, rule)


def pair(rows, rule, group, reference):
    """Two races' figures. Under `control_for`, Mantel-Haenszel averages over the strata."""
    if not rule.get("control_for"):
        figures = of_groups(rows, rule)
        return figures[group].value, figures[reference].value
    weights, values = [], []
    for _, stratum in rows.groupby(rule["control_for"]):
        figures = of_groups(stratum, rule)
        if group in figures and reference in figures:
            first, second = figures[group], figures[reference]
            weights.append(first.size * second.size / (first.size + second.size))
            values.append((first.value, second.value))
    return tuple(np.average(values, axis=0, weights=weights))
