"""The minimax predictor over a compatible family.

The Bayes risk b(Q) is concave, and its maximum over the family is the minimax value. Floats only propose a
least favourable Q and a rule f. The bounds b(Q) <= value <= max_Q R_Q(f) are then computed from rationals.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from scm.theory.families import Family, Mixture, dot, row_reduce
from scm.theory.laws import Input
from scm.theory.losses import Loss, best_vectors

_DENOMINATORS = (12, 10**2, 10**3, 10**5, 10**13)


#: A prediction for each input: a number for squared error, or the labels' probabilities for cross entropy.
Rule: TypeAlias = dict[Input, Any]


@dataclass(frozen=True)
class Minimax:
    """The minimax risk over the compatible domains, with the certificate of its bounds.

    Attributes:
        lower: No rule has a smaller risk in the domain ``least_favourable``.
        upper: The worst-case risk of ``rule``.
        rule: A prediction for each input.
        least_favourable: The domain's probability of each cell.
    """

    lower: Any
    upper: Any
    rule: Rule
    least_favourable: dict[Any, Any]


def cell_risks(family: Family, loss: Loss, rule: Rule) -> list[Any]:
    """The risk of ``rule`` within each cell of the family, as rationals (or infinity)."""
    vectors = {x: loss.vector(prediction) for x, prediction in rule.items()}
    losses = {(x, y): loss(y, vectors[x]) for x, y in set().union(*family.joints)}
    return [sum(chance * losses[pair] for pair, chance in joint.items()) for joint in family.joints]


def worst_risk(family: Family, loss: Loss, rule: Rule) -> tuple[Any, Mixture]:
    """The largest risk over the family, unrounded, and a domain that attains it."""
    found = family.worst(cell_risks(family, loss, rule))
    assert found is not None  # the training domain is always compatible
    return found


def saddle_domain(family: Family, loss: Loss, rule: Rule) -> Mixture | None:
    """A compatible domain that is worst for ``rule``, and in which that rule is the best of all.

    One exists exactly when the rule is minimax, since both losses are strictly proper.
    """
    vectors = {x: loss.vector(prediction) for x, prediction in rule.items()}
    residuals: dict[tuple[Input, int], list[Any]] = defaultdict(lambda: [0] * len(family.cells))
    for cell, joint in enumerate(family.joints):
        for (x, y), chance in joint.items():
            for entry, (target, predicted) in enumerate(zip(loss.targets[y], vectors[x], strict=True)):
                residuals[x, entry][cell] += chance * (target - predicted)
    costs = cell_risks(family, loss, rule)
    worst, where_best = family.worst(costs), family.worst(costs, residuals.values())
    if worst is None or where_best is None or where_best[0] < worst[0] - loss.tolerance:
        return None
    return where_best[1]


def minimax(family: Family, loss: Loss, invariant: Rule, saddle: Mixture | None) -> Minimax:
    """The minimax rule, starting from the invariant one and its ``saddle_domain``."""
    rule, upper = invariant, worst_risk(family, loss, invariant)[0]
    if saddle is not None:
        return Minimax(loss.reported(upper), loss.reported(upper), rule, family.domain(saddle))

    def bayes(mixture: Mixture, elsewhere: Rule) -> tuple[Rule, Any]:
        best = best_vectors(loss, family.law(mixture), "x")
        found = elsewhere | {x: loss.prediction(vector) for x, vector in best.items()}
        return found, dot(cell_risks(family, loss, found), mixture)

    inputs = list(dict.fromkeys(x for joint in family.joints for x, _ in joint))
    lower, domain = -1, family.training
    try:
        with np.errstate(divide="raise", invalid="raise", over="raise"):
            shares, vectors = _least_favourable(family, loss, inputs)
    except (FloatingPointError, np.linalg.LinAlgError):  # beyond floats; training still gives true bounds
        lower = bayes(domain, rule)[1]
        return Minimax(loss.reported(lower), loss.reported(upper), rule, family.domain(domain))
    for denominator in _DENOMINATORS:  # simple fractions first: they often close the gap exactly
        predictions = _rounded_predictions(loss, vectors, denominator)
        candidates = [invariant | dict(zip(inputs, predictions, strict=True))]
        if (mixture := _rounded_mixture(family, shares, denominator)) is not None:
            best, bayes_risk = bayes(mixture, candidates[0])
            candidates.insert(0, best)
            if bayes_risk > lower:
                lower, domain = bayes_risk, mixture
        for candidate in candidates:
            if (worst := worst_risk(family, loss, candidate)[0]) < upper:
                upper, rule = worst, candidate
        if upper - lower <= loss.tolerance:
            break
    lower = min(max(lower, 0), upper + loss.tolerance)
    return Minimax(loss.reported(lower), loss.reported(upper), rule, family.domain(domain))


def _rounded_predictions(loss: Loss, vectors: np.ndarray, denominator: int) -> Iterator[Any]:
    for vector in vectors.tolist():
        exact = [_rounded(entry, denominator) for entry in vector]
        if loss.name == "cross-entropy":
            exact = [entry / sum(exact) if any(exact) else Fraction(1, len(exact)) for entry in exact]
        yield loss.prediction(exact)


def _rounded(number: float, denominator: int) -> Fraction:
    if denominator < _DENOMINATORS[-1]:
        return Fraction(number).limit_denominator(denominator)
    return Fraction(f"{number:.13e}")  # one shared denominator keeps the exact sums small


def _rounded_mixture(family: Family, shares: np.ndarray, denominator: int) -> Mixture | None:
    """Round the small shares, and solve for the large ones so that P(Y) is kept exactly."""
    pivots = row_reduce(family.constraints, np.argsort(-shares).tolist())
    free = [0 if cell in pivots else _rounded(q, denominator) for cell, q in enumerate(shares.tolist())]
    solved = {cell: row[-1] - dot(row[:-1], free) for cell, row in pivots.items()}
    mixture = [solved.get(cell, share) for cell, share in enumerate(free)]
    return mixture if min(mixture) >= 0 else None


def _least_favourable(family: Family, loss: Loss, inputs: list[Input]) -> tuple[np.ndarray, np.ndarray]:
    """Follow the central path of max b(q) + mu * sum(log q) by Newton's method.

    Every q on the path reaches every input, so its Bayes rule is defined everywhere, and that rule's worst
    case is within mu * cells of the minimax value.
    """
    labels = list(loss.targets)
    position = {x: index for index, x in enumerate(inputs)}
    joints = np.zeros((len(family.cells), len(inputs), len(labels)))
    for cell, joint in enumerate(family.joints):
        for (x, y), chance in joint.items():
            joints[cell, position[x], labels.index(y)] = chance
    targets = np.array([loss.targets[y] for y in labels], dtype=float)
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
            residuals = moments - masses[:, :, None] * vectors
            slopes = residuals * np.sqrt(curvature / (shares @ masses)[:, None])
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
                far_slope = (shares * change) @ (bayes(trial)[1] + mu / trial)
                if far_slope >= -0.5 * gradient @ newton - 1e-15 * scale:
                    break
                step /= 2
            shares = shares * (1 + step * change)
            if gradient @ newton < 1e-4 * mu:
                break
    return shares, bayes(shares)[0]
