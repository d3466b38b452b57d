"""Named rules that choose a model from validation metrics. None can see test data or counterfactuals."""

from typing import Any

import pandas as pd

from cfinv.errors import CfinvError, unknown
from estimators.sweeps.runs import ERM, Run

RULES = {
    "signature": "the most accurate model whose signature holds, or else the one nearest to holding",
    "worst-group": "the model with the highest accuracy in its worst (y, z) group",
    "balanced": "the most accurate model once the rows are reweighted so that Y is independent of Z",
}
_MAXIMISED = {"worst-group": "worst_group_accuracy", "balanced": "balanced_accuracy"}


def named_rule(rule: str) -> str:
    """What ``rule`` chooses, in words."""
    if rule not in RULES:
        raise unknown("rule", rule, RULES)
    return RULES[rule]


def choose(validation: pd.DataFrame, rule: str = "signature", has_power: bool = True) -> Run | None:
    """The best setting by its mean over the seeds, and then its best seed by the same rule.

    A setting is out if any of its seeds collapsed, and its signature holds if that of at least half of
    them does. Ties go to the earlier row. Unless the signature test ``has_power``, passing it says little,
    so that rule then takes ERM only if all else is out.
    """
    named_rule(rule)
    settings = validation.groupby(["method", "strength"], sort=False).mean()
    settings = settings[settings["collapsed"] == 0]
    if settings.empty:
        return None
    if rule == "signature" and not has_power and len(settings) > 1:
        settings = settings.drop((ERM, 0), errors="ignore")
    method, strength = _best(settings, rule)
    runs = validation[(validation["method"] == method) & (validation["strength"] == strength)]
    return Run(method, float(strength), int(_best(runs.set_index("seed"), rule)))


def _best(candidates: pd.DataFrame, rule: str) -> Any:
    holding = candidates[candidates["signature_holds"] >= 0.5]
    if rule in _MAXIMISED:
        merit = candidates[_MAXIMISED[rule]]
    else:
        merit = -candidates["dependence"] if holding.empty else holding["accuracy"]
    if merit.isna().all():
        raise CfinvError(f"the rule {rule!r} needs validation rows of one label at two known levels of Z")
    return merit.idxmax()
