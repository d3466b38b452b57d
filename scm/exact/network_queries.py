"""Exact queries on a model's conditional probability tables."""

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from scm.core.couplings import NOISE_PREFIX
from scm.core.expressions import Term, variables
from scm.core.networks import CoupledModel, tables_of
from scm.core.values import Value
from scm.exact.arithmetic import Weights, answer
from scm.exact.dense import marginal
from scm.exact.memory import allowed_bytes, outcome_bytes, too_large
from scm.exact.twin import Fixed, Twin

_FEW_OUTCOMES = 32


def tables_suffice(model: CoupledModel, terms: Sequence[Term]) -> bool:
    """Whether the model has conditional tables, and ``terms`` leave the noise behind them unnamed."""
    if model.network is None:
        return False
    names = (variable.name for term in terms for variable in variables(term))
    return model.coupling is None or not any(name.startswith(NOISE_PREFIX) for name in map(str, names))


def has_equations(model: CoupledModel) -> bool:
    """Whether it has deterministic equations beside its tables."""
    written = model.network or model
    return len(tables_of(written)) < len(written.equations)


def twin_of(model: CoupledModel) -> Twin:
    return Twin(model.network or model, model.coupling)


def with_noise(model: CoupledModel, terms: Sequence[Term], selected: bool) -> CoupledModel:
    """A model with explicit noise for a query on ``terms``. With no coupling, none must matter to it."""
    if model.network is None or model.coupling is not None:
        return model
    twin = twin_of(model)
    for term in terms:
        twin.term(term)
    if selected:
        twin.selection()
    return model.with_coupling("independent" if model.is_symbolic else "monotone")


def network_law(
    model: CoupledModel, terms: Sequence[Term], evidence: Sequence[Term], selected: bool
) -> tuple[list[tuple[Value, ...]], Weights]:
    """The possible outcomes of ``terms``, and their weights together with the evidence."""
    twin = twin_of(model)
    targets = list(map(twin.term, terms))
    kept = list(dict.fromkeys([node for node, _ in targets if not isinstance(node, Fixed)]))
    weights = marginal(twin, kept, list(map(twin.event, evidence)), selected).weights[None]
    places = weights.nonzero()
    if (needed := outcome_bytes(count := len(places[0]), len(terms))) > allowed_bytes():
        raise too_large(f"it has {count:,} outcomes", needed)
    codes = dict(zip(kept, places[1:], strict=True))
    columns = [
        [values[node.code]] * count if isinstance(node, Fixed) else [values[c] for c in codes[node].tolist()]
        for node, values in targets
    ]
    return list(zip(*columns, strict=True)) if columns else [()] * count, Weights(weights[places].tolist())


def network_probability(
    model: CoupledModel, event: Sequence[Term], evidence: Sequence[Term], selected: bool
) -> Any:
    """P(event | evidence), or None if the evidence is impossible."""
    twin = twin_of(model)
    asked, known = list(map(twin.event, event)), list(map(twin.event, evidence))
    true = {node: codes for node, codes in asked if not isinstance(node, Fixed)}
    few = len(true) == len(asked) and math.prod(twin.nodes[node].size for node in true) <= _FEW_OUTCOMES
    if few and (known or selected):  # one elimination then gives both the numerator and the denominator
        weights = marginal(twin, list(true), known, selected).weights
        total = np.sum(weights, keepdims=True).item()
        part = sum([weights.item(cell) for cell in itertools.product(*true.values())], total * 0)
        return answer(part, total) if total else None
    whole = marginal(twin, [], known, selected)
    if not whole.weights.item():
        return None
    found = marginal(twin, [], [*known, *asked], selected)
    ratio = Fraction(found.weights.item()) / Fraction(whole.weights.item()) * whole.scale / found.scale
    return float(ratio) if whole.weights.dtype == float else ratio
