"""The minimax predictor over a compatible family.

The Bayes risk b(Q) is concave, and its maximum over the family is the minimax value. Floats only propose a
least favourable Q and a rule f. The bounds b(Q) <= value <= max_Q R_Q(f) are then computed from rationals.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from scm.theory.families import Family, Mixture, dot, row_reduce
from scm.theory.laws import Input
from scm.theory.problem import Problem, Rule

_DENOMINATORS = (12, 10**2, 10**3, 10**5, 10**13)


@dataclass(frozen=True)
class Minimax:
    """The minimax risk lies in [lower, upper].

    ``rule`` has worst case ``upper``, and no rule has risk below ``lower`` in the domain ``least_favourable``.
    """

    lower: Any
    upper: Any
    rule: Rule
    least_favourable: dict[Any, Any]


def saddle_domain(problem: Problem) -> Mixture | None:
    """A compatible domain that is worst for the invariant rule, and in which that rule is the best of all.

    One exists exactly when the invariant rule is minimax, since both losses are strictly proper.
    """
    family, loss = problem.family, problem.loss
    rule = problem.invariant_rule()
    vectors = {x: loss.vector(prediction) for x, prediction in rule.items()}
    residuals: dict[tuple[Input, int], list[Any]] = {}
    for cell, joint in enumerate(family.joints):
        for (x, y), chance in joint.items():
            for entry, (target, predicted) in enumerate(zip(loss.targets[y], vectors[x], strict=True)):
                residuals.setdefault((x, entry), [0] * len(family.cells))[cell] += chance * (
                    target - predicted
                )
    costs = problem.cell_risks(rule)
    worst, where_best = family.worst(costs), family.worst(costs, residuals.values())
    if worst is None or where_best is None or where_best[0] < worst[0] - loss.tolerance:
        return None
    return where_best[1]


def minimax(problem: Problem) -> Minimax:
    family, loss = problem.family, problem.loss
    invariant = problem.invariant_rule()
    if (saddle := problem.saddle_point) is not None:
        value = problem.worst_case_risk(invariant)
        return Minimax(value, value, invariant, family.domain(saddle))
    inputs = list(dict.fromkeys(x for joint in family.joints for x, _ in joint))
    try:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            shares, vectors = _least_favourable(problem, inputs)
    except (FloatingPointError, np.linalg.LinAlgError):  # beyond floats; training still gives true bounds
        bounds = problem.risk(problem.bayes_rule()), problem.worst_case_risk(invariant)
        return Minimax(*bounds, invariant, family.domain(family.training))
    lower, domain, upper, rule = -1, family.training, problem.worst(invariant)[0], invariant
    for denominator in _DENOMINATORS:  # simple fractions first: they often close the gap exactly
        rounded = invariant | dict(
            zip(inputs, _rounded_predictions(problem, vectors, denominator), strict=True)
        )
        candidates = [rounded]
        if (mixture := _rounded_mixture(family, shares, denominator)) is not None:
            best = problem.best_vectors(family.law(mixture), "x")
            candidates.insert(0, rounded | {x: loss.prediction(vector) for x, vector in best.items()})
            if (bayes_risk := dot(problem.cell_risks(candidates[0]), mixture)) > lower:
                lower, domain = bayes_risk, mixture
        for candidate in candidates:
            if (worst := problem.worst(candidate)[0]) < upper:
                upper, rule = worst, candidate
        if upper - lower <= loss.tolerance:
            break
    return Minimax(
        loss.reported(min(max(lower, 0), upper + loss.tolerance)),
        loss.reported(upper),
        rule,
        family.domain(domain),
    )


def _rounded_predictions(problem: Problem, vectors: np.ndarray, denominator: int) -> Iterator[Any]:
    for vector in vectors.tolist():
        exact = [_rounded(entry, denominator) for entry in vector]
        if problem.loss.name == "cross-entropy":
            exact = [entry / sum(exact) if any(exact) else Fraction(1, len(exact)) for entry in exact]
        yield problem.loss.prediction(exact)


def _rounded(number: float, denominator: int) -> Fraction:
    if denominator < _DENOMINATORS[-1]:
        return Fraction(number).limit_denominator(denominator)
    return Fraction(f"{number:.13e}")  # one shared denominator keeps the exact sums small


def _rounded_mixture(family: Family, shares: np.ndarray, denominator: int) -> Mixture | None:
    """Round the small shares, and solve for the large ones so that P(Y) is kept exactly."""
    pivots = row_reduce(family.constraints, np.argsort(-shares).tolist())
    free = [
        0 if cell in pivots else _rounded(share, denominator) for cell, share in enumerate(shares.tolist())
    ]
    mixture = [
        pivots[cell][-1] - dot(pivots[cell][:-1], free) if cell in pivots else share
        for cell, share in enumerate(free)
    ]
    return mixture if min(mixture) >= 0 else None


def _least_favourable(problem: Problem, inputs: list[Input]) -> tuple[np.ndarray, np.ndarray]:
    """Follow the central path of max b(q) + mu * sum(log q) by Newton's method.

    Every q on the path reaches every input, so its Bayes rule is defined everywhere, and that rule's worst
    case is within mu * cells of the minimax value.
    """
    family, loss = problem.family, problem.loss
    position = {x: index for index, x in enumerate(inputs)}
    joints = np.zeros((len(family.cells), len(inputs), len(problem.labels)))
    for cell, joint in enumerate(family.joints):
        for (x, y), chance in joint.items():
            joints[cell, position[x], problem.labels.index(y)] = chance
    targets = np.array([loss.targets[y] for y in problem.labels], dtype=float)
    masses, moments = joints.sum(axis=2), joints @ targets
    pivots = row_reduce(family.constraints, range(len(family.cells)))
    constraints = np.array([row[:-1] for row in pivots.values()], dtype=float)

    def bayes(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The Bayes rule, its risk in each cell (the gradient of b), and the loss's curvature."""
        vectors = np.tensordot(shares, moments, 1) / (shares @ masses)[:, None]
        losses, curvature = loss.in_floats(targets, vectors)
        return vectors, np.tensordot(joints, losses, 2), curvature

    ends = [family.training, *map(family.farthest, family.directions)]
    shares = np.array(ends, dtype=float).mean(axis=0)
    scale = max(bayes(shares)[1].max(), 1e-30)
    for mu in scale * 0.1 ** np.arange(13) if family.directions else ():
        for _ in range(40):
            vectors, risks, curvature = bayes(shares)
            slopes = (moments - masses[:, :, None] * vectors) * np.sqrt(
                curvature / (shares @ masses)[:, None]
            )
            scaled = slopes.reshape(len(shares), -1) * shares[:, None]
            # Relative changes keep tiny shares accurate; this basis spans those that keep P(Y).
            basis = np.linalg.svd(constraints * shares)[2][len(constraints) :]
            gradient = basis @ (shares * risks + mu)
            tangent = basis @ scaled
            newton = np.linalg.solve(tangent @ tangent.T + mu * np.eye(len(basis)), gradient)
            change = newton @ basis
            step = min(1.0, 0.9 / max(-change.min(), 1e-30))
            while step > 1e-3:  # back off while the objective falls steeply at the far end
                trial = shares * (1 + step * change)
                if (shares * change) @ (
                    bayes(trial)[1] + mu / trial
                ) >= -0.5 * gradient @ newton - 1e-15 * scale:
                    break
                step /= 2
            shares = shares * (1 + step * change)
            if gradient @ newton < 1e-4 * mu:
                break
    return shares, bayes(shares)[0]
