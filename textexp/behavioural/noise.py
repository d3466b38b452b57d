"""Telling what an edit does from how a model's answers to one text vary.

With d the distance between two answers (0 or 1 for labels), X, X' answers to a text and Y, Y' to its edit,

    excess = E d(X, Y) - (E d(X, X') + E d(Y, Y')) / 2

is half the energy distance. It is 0 just if X and Y have one law, however noisy, and without noise it is d(X,
Y).
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, option
from cfinv.report.verdicts import Gate, GateVerdict
from cfinv.stats import Estimate, proportion

Distance = Callable[[np.ndarray, np.ndarray], np.ndarray]

_RANDOM_TEXTS, _SUSPECT_EDITS = 60, 40
_MOST_PAIRED = 2000
_LEAST_AGREEMENT = 0.2


def check_repeats(repeats: int | None) -> None:
    if repeats is not None and not (isinstance(repeats, int | np.integer) and repeats >= 1):
        raise CfinvError(f"{option('repeats')} is a whole number from 1 up, got {repeats}")


@dataclass(frozen=True, eq=False)
class Draws:
    """The answers as numbers, with NaN for none, in the shape (repeats, 2 sides, entries).

    Attributes:
        values: The answers.
        distance: How far apart two are.
        is_noisy: Two answers to one text differed.
        quiet_rate: The noise rate if none did, whose interval reflects how many texts were asked again.
    """

    values: np.ndarray
    distance: Distance
    is_noisy: bool
    quiet_rate: Estimate

    @property
    def answered(self) -> np.ndarray:
        """(2, entries): how many answers each side has."""
        return (~np.isnan(self.values)).sum(0)

    @property
    def needed(self) -> int:
        """How many answers each side must have."""
        return 1 + self.is_noisy

    def between(self) -> np.ndarray:
        """Each entry's mean distance from an answer before the edit to one after it."""
        return _mean_distance(product(self.values[:, 0], self.values[:, 1]), self.distance)

    def within(self, distance: Distance | None = None) -> np.ndarray:
        """Each entry's mean distance between two answers to one text."""
        if not self.is_noisy:
            return np.zeros(self.values.shape[2])
        return _mean_distance(combinations(self.values, 2), distance or self.distance).mean(0)

    def agreement(self) -> float:
        """Krippendorff's alpha between answers to one text: 1 without noise, and 0 for chance."""
        if not self.is_noisy:
            return 1.0
        known = self.values[~np.isnan(self.values)]
        some = np.random.default_rng(0).permutation(known)[:_MOST_PAIRED]
        between_texts = self.distance(some[:, None], some).mean()
        noise = np.nanmean(_mean_distance(combinations(self.values, 2), self.distance))
        return float(1 - noise / between_texts) if between_texts else 0.0

    def means(self) -> np.ndarray:
        """(2, entries): each side's mean answer."""
        return np.nansum(self.values, 0) / self.answered.clip(1)


def repeat(
    ask: Callable[[list[Any], int], np.ndarray],
    texts: Sequence[Any],
    first: np.ndarray,
    distance: Distance,
    repeats: int | None,
    may_vary: bool,
    seed: int,
) -> Draws:
    """Asks about ``texts`` again: ``repeats`` times in all, or by default some, and all if those vary."""
    draws, checked = [first], np.zeros(len(texts), bool)
    if repeats is None and may_vary:
        sample = _sample(texts, first, distance, seed)
        second = dict(zip(sample, ask(sample, 1), strict=True)) if sample else {}
        again = np.array([second.get(text, np.nan) for text in texts])
        checked = ~np.isnan(again + first)
        if distance(first[checked], again[checked]).any():
            if rest := [text for text in dict.fromkeys(texts) if text not in second]:
                second.update(zip(rest, ask(rest, 1), strict=True))
            draws.append(np.array([second[text] for text in texts]))
    elif repeats is not None:
        draws += [ask(list(texts), draw) for draw in range(1, repeats)]
        checked = (~np.isnan(np.array(draws))).sum(0) > 1
    is_noisy = len(draws) > 1 and bool((_mean_distance(combinations(draws, 2), distance) > 0).any())
    count = len({texts[place] for place in np.flatnonzero(checked).tolist()})
    quiet_rate = proportion(0, count) if may_vary else Estimate(0.0, 0.0, 0.0, count)
    return Draws(np.reshape(draws, (len(draws), 2, -1)), distance, is_noisy, quiet_rate)


def _sample(texts: Sequence[Any], first: np.ndarray, distance: Distance, seed: int) -> list[Any]:
    """Random texts, and those of the edits that seem to matter most, which is where rare noise would be."""
    rng = np.random.default_rng(seed)
    answered = sorted({text for text, value in zip(texts, first, strict=True) if not np.isnan(value)})
    chosen = [answered[place] for place in rng.permutation(len(answered))[:_RANDOM_TEXTS]]
    moved = np.nan_to_num(_mean_distance([np.split(first, 2)], distance))
    suspects = np.lexsort((rng.random(len(moved)), -moved))[: min(_SUSPECT_EDITS, np.count_nonzero(moved))]
    return list(
        dict.fromkeys([*chosen, *(texts[side + entry] for entry in suspects for side in (0, len(moved)))])
    )


def _mean_distance(pairs: Any, distance: Distance) -> np.ndarray:
    """The mean over the pairs in which both have an answer, or else NaN."""
    total: Any = 0.0
    count: Any = 0
    for first, second in pairs:
        both = ~np.isnan(first + second)
        total, count = total + np.where(both, distance(first, second), 0), count + both
    return np.where(count > 0, total / np.maximum(count, 1), np.nan)


def doubt_of_chance(agreement: float) -> str:
    """A model that answers at random has no excess, whatever the edit."""
    return (
        f"answers to one text differ almost as much as those to different texts (agreement {agreement:.2f}), "
        "and a model that ignores its texts shows no edit; test it on texts that deserve different answers"
    ) * (agreement < _LEAST_AGREEMENT)


def unless_in_doubt(doubts: Iterable[str | None], *gates: Gate) -> Gate:
    """The worst of the gates, where any doubt forbids a pass."""
    return Gate.worst([*(Gate(GateVerdict.INCONCLUSIVE, doubt) for doubt in doubts if doubt), *gates])


def joint_confidence(count: int) -> float:
    """The level at which each of ``count`` intervals holds for all to hold at 95% (Bonferroni)."""
    return 1 - 0.05 / max(count, 1)


def gate_on_intervals(
    estimates: Mapping[str, Estimate], tolerance: float, what: str, spec: str, is_signed: bool = False
) -> Gate:
    """Failed if an interval lies wholly beyond the tolerance, and passed if all lie within it."""

    def least(name: str) -> float:
        each = estimates[name]
        return float(np.nan_to_num(max(each.lower, -each.upper) if is_signed else each.lower, nan=-np.inf))

    def most(name: str) -> float:
        each = estimates[name]
        return float(np.nan_to_num(max(each.upper, -each.lower) if is_signed else each.upper, nan=np.inf))

    def found(name: str) -> str:
        return f"{what} is {estimates[name]:{spec}} ({name})"

    surest, widest = max(estimates, key=least), max(estimates, key=most)
    limit = f"the tolerance of {tolerance:{spec}}"
    advice = (
        "more rows would settle it" if tolerance else f"to pass, it needs a {option('tolerance')} above 0"
    )
    return Gate.decide(
        failed=f"{found(surest)}, beyond {limit}" * (least(surest) > tolerance),
        inconclusive=f"{found(widest)}, which may be within {limit} or beyond it; {advice}"
        * (most(widest) > tolerance or not tolerance),
        passed=f"{found(widest)}, within {limit}",
    )
