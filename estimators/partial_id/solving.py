"""One study's answer: exact bounds with confidence limits, or the contradiction that rules them out."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

from estimators.partial_id.confidence.melding import melded_limits
from estimators.partial_id.confidence.projection import plausible_populations
from estimators.partial_id.data.study import Study
from estimators.partial_id.linear.conflicts import ContradictionError, violation
from estimators.partial_id.linear.programs import Extreme, Populations, matching_populations
from estimators.partial_id.linear.queries import Question
from estimators.partial_id.linear.response_functions import arms_of, filled, response_types

DEFAULT_CONFIDENCE = 0.95
_LONGEST_FRACTION_BITS = 3000
_ROUNDED_DENOMINATOR = 10**30
_MOST_VIOLATIONS_COMPARED = 200


@dataclass(frozen=True)
class Bound:
    """The least and greatest value that the data allow; None if no unit can have the evidence.

    The confidence limits enclose the population's own bounds, and so its true value, at the stated level.
    """

    lower: Fraction | None
    upper: Fraction | None
    confidence_lower: float | None = None
    confidence_upper: float | None = None
    rounded: bool = False  # outwards to 30 decimals, since the exact fraction has over 900 digits


class Problem:
    """The linear programs for one question about one study."""

    def __init__(self, study: Study, question: Question) -> None:
        self.study, self.types = study, response_types(study)
        self.queries = question.queries(study, self.types)
        self._arms = arms_of(study, self.types)
        self._has_closed_forms = study.is_binary and question.contrast is not None

    @cached_property
    def _matching(self) -> Populations:
        return matching_populations(self.study, self._arms)

    def extremes(self, quantity: str) -> tuple[Extreme, Extreme] | None:
        return self._matching.extremes(self.queries[quantity])

    def solve(self, confidence: float | None) -> dict[str, Bound]:
        """The bounds on each quantity, with limits if ``confidence`` is given."""
        if impossible := self._matching.impossible_strata():
            strata = [self.study.populated[position] for position in impossible]
            raise self._contradiction(strata, confidence or DEFAULT_CONFIDENCE)
        found = {name: _bound(self.extremes(name)) for name in self.queries}
        limits = {} if confidence is None else self.limits(confidence)
        for name, (low, high) in limits.items():
            bound = found[name]
            if bound.lower is not None and bound.upper is not None:
                low, high = min(low, float(bound.lower)), max(high, float(bound.upper))
                found[name] = replace(bound, confidence_lower=low, confidence_upper=high)
        return found

    def limits(self, confidence: float) -> dict[str, tuple[float, float]]:
        """Confidence limits: the narrower melded ones where they exist, and projected ones for the rest."""
        limits = melded_limits(self.study, confidence) if self._has_closed_forms else {}
        if others := [name for name in self.queries if name not in limits]:
            limits |= self._projected(plausible_populations(self.study, self._arms, confidence), others)
        return limits

    def _projected(self, plausible: Populations, names: list[str]) -> dict[str, tuple[float, float]]:
        extremes = {name: plausible.extremes(self.queries[name]) for name in names}
        return {name: (float(ends[0].value), float(ends[1].value)) for name, ends in extremes.items() if ends}

    def _contradiction(self, strata: list[int], confidence: float) -> ContradictionError:
        study = self.study
        largest = sorted(strata, key=lambda s: -study.population.units[s].sum())[:_MOST_VIOLATIONS_COMPARED]
        violations = [violation(study, s, filled(self._arms, study, s)) for s in largest]
        worst = min(violations, key=lambda found: found.pvalue) if study.are_counts else violations[0]
        assumed = {
            "monotonicity": study.monotone,
            "exogeneity": study.exogenous,
            "a valid instrument": study.instrument,
            "one population behind both tables": study.trial and study.observed,
        }
        others = f" ({len(strata)} strata fail in all)" if len(strata) > 1 else ""
        names = ", ".join(filter(assumed.get, assumed))
        message = f"the data contradict the assumptions ({names}): {worst}{others}."
        if not study.are_counts:
            return ContradictionError(f"{message} Shares carry no sample size, so noise cannot be judged.")
        p = f"p = {worst.pvalue:.2g}" if worst.pvalue > 1e-6 else "p < 1e-06"
        if worst.pvalue < 1 - confidence:
            return ContradictionError(f"{message} Sampling noise cannot explain this ({p}).", False)
        plausible = plausible_populations(study, self._arms, confidence)
        if plausible.impossible_strata():
            return ContradictionError(f"{message} Sampling noise cannot explain all that fails.", False)
        limits = self._projected(plausible, list(self.queries))
        listed = ", ".join(f"{name} [{low:.3g}, {high:.3g}]" for name, (low, high) in limits.items())
        return ContradictionError(
            f"{message} Sampling noise could explain this ({p}); if it does, "
            f"the {confidence * 100:g}% confidence limits are {listed}.",
            True,
            limits,
        )


def _bound(extremes: tuple[Extreme, Extreme] | None) -> Bound:
    if extremes is None:
        return Bound(None, None)
    lower, upper = (extreme.value for extreme in extremes)
    if max(lower.denominator, upper.denominator).bit_length() <= _LONGEST_FRACTION_BITS:
        return Bound(lower, upper)
    scale = _ROUNDED_DENOMINATOR
    lower, upper = Fraction(math.floor(lower * scale), scale), Fraction(math.ceil(upper * scale), scale)
    return Bound(lower, upper, rounded=True)
