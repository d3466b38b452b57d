"""What the theory says of a model: the signature that its graph implies, and its exact rules."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from cfinv.structure import Structure
from estimators.simulator.units import Encoding, Population
from estimators.sweeps.metrics import Evaluation
from scm.model import SCM
from scm.theory.problem import Problem
from scm.theory.shape import Shape
from scm.theory.veitch2021.theorems import SIGNATURE_THEOREMS

INVARIANT_RULE = "exact invariant"


def implied_structure(model: SCM) -> tuple[Structure | None, str]:
    """The case of Theorem 3.2 that the model's graph is, if any, and a sentence that says so."""
    shape, reasons = Shape(model), []
    for structure, theorem in SIGNATURE_THEOREMS.items():
        if unmet := theorem.unmet_in_graph(shape):
            reasons.append(f"{theorem.name}: {unmet}")
            continue
        case = f"Theorem {theorem.name} ({', '.join(hypothesis.name for hypothesis in theorem.hypotheses)})"
        sentence = f"The graph meets {case}, so the {structure.signature} penalty matches it."
        if structure is Structure.CAUSAL_CONFOUNDED and shape.confounding():
            sentence += (
                " The invariant rule is known to stay the best one if the confounder moves and its effect "
                "on Y is additive. No theorem covers selection on top of that."
            )
        return structure, sentence
    return None, f"The graph meets no theorem ({'; '.join(reasons)}), so no penalty is known to match it."


def exact_rules(
    model: SCM, family: str, encoding: Encoding, populations: Mapping[str, Population], evaluation: Evaluation
) -> dict[str, dict[str, Any]]:
    """The test metrics of the three rules that are best in cross entropy.

    They are best in the training domain, best there among the invariant rules, and best in the worst
    domain of the whole family. A tie between labels goes to the first. A rule has no accuracy under a
    shift that is not finite, or that shows it new inputs.
    """
    problem = Problem(model, family=family, loss="cross-entropy")
    columns = [problem.labels.index(label) for label in encoding.labels]
    rules = {
        "exact Bayes": problem.bayes_rule(),
        INVARIANT_RULE: problem.invariant_rule(),
        "exact minimax": problem.minimax.rule,
    }
    covered = {
        name: units
        for name, units in populations.items()
        if units.inputs and all(x in problem.component_of for world in units.inputs for x in world)
    }
    shifts = {name: rows for name, rows in evaluation.other_shifts.items() if rows.inputs in covered}
    metrics = {}
    for name, rule in rules.items():
        chances = {x: [float(prediction[column]) for column in columns] for x, prediction in rule.items()}
        predictions = {inputs: units.apply(chances)[0] for inputs, units in covered.items()}
        predictions["counterfactual"] = covered["test"].apply(chances)[1]
        metrics[name] = found = replace(evaluation, other_shifts=shifts).test_metrics(predictions)
        undefined = dict.fromkeys(evaluation.other_shifts, math.nan)
        found["accuracy_by_other_shift"] = undefined | found["accuracy_by_other_shift"]
    return metrics
