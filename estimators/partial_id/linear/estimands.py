"""The quantities to bound, as functions of the response type, each with its meaning in words."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfinv.errors import CfinvError, located, option
from cfinv.levels import Levels, fold
from estimators.partial_id.data.contingency import exact
from estimators.partial_id.data.study import CausalStudy, ComparedLevels, describe
from estimators.partial_id.linear.programs import Estimand
from estimators.partial_id.linear.response_functions import ResponseFunctions
from scm.core.interpreter import OPERATORS

#: What reports call each quantity.
TITLES = {
    "pn": "PN",
    "ps": "PS",
    "pns": "PNS",
    "harm": "Harm",
    "ace": "Average effect",
    "benefit": "Payoff",
    "event": "Event",
}
#: Whether each kind of unit has the outcome when untreated, and when treated.
KINDS = {"complier": (False, True), "always": (True, True), "never": (False, False), "defier": (True, False)}
_OUTSIDE_BRACKETS = r"(?![^()\[\]]*[)\]])"
_RELATION = re.compile(f"([=!<>]=|[=<>]){_OUTSIDE_BRACKETS}")
_SYNTAX = 'write conditions such as "Y0=0, Y1>=2, X=1", "Y(drug)=dead" or "Y1>Y0"'


@dataclass(frozen=True)
class Question:
    """What to bound: the probabilities of causation for a contrast, an event, and the value of payoffs."""

    contrast: ComparedLevels | None
    event: str | None
    given: str | None
    payoffs: Mapping[str, float] | None

    def estimands(self, study: CausalStudy, types: ResponseFunctions) -> dict[str, Estimand]:
        estimands = self._compare(study, types, self.contrast) if self.contrast else {}
        if self.event is not None:
            texts = [text for text in (self.event, self.given) if text is not None]
            estimands["event"] = _chance(*(_condition(study, types, text) for text in texts))
        return estimands

    def _compare(
        self, study: CausalStudy, types: ResponseFunctions, contrast: ComparedLevels
    ) -> dict[str, Estimand]:
        treated, untreated = types.outcomes[[contrast.treated]], types.outcomes[[contrast.untreated]]
        if contrast.outcome is None:
            numbers = np.array(study.effect.numbers, object)
            return {"ace": Estimand(numbers[treated] - numbers[untreated])}
        treated, untreated = treated == contrast.outcome, untreated == contrast.outcome
        helped = treated & ~untreated
        estimands = {
            "pn": _chance(helped, (types.choices == contrast.treated) & treated),
            "ps": _chance(helped, (types.choices == contrast.untreated) & ~untreated),
            "pns": _chance(helped),
            "harm": _chance(untreated & ~treated),
            "ace": Estimand(treated.astype(int) - untreated),
        }
        if self.payoffs is not None:
            payoff = np.zeros((2, 2), object)
            for kind, (without, under) in KINDS.items():
                payoff[int(without), int(under)] = exact(self.payoffs[kind])
            estimands["benefit"] = Estimand(payoff[untreated.astype(int), treated.astype(int)])
        return estimands

    def sentence(self, study: CausalStudy, quantity: str, value: str) -> str:
        """What it means that ``quantity`` has ``value``."""
        if quantity == "event" or self.contrast is None:
            among = "everyone" if self.given is None else f"those with {self.given}"
            return f"Of {among}, {value} have {self.event}."
        x, other_x = (describe(study.cause, code) for code in self.contrast[:2])
        change = f"Giving everyone {x}, rather than {other_x}, changes"
        if self.contrast.outcome is None:
            return f"{change} the mean of {study.effect.column} by {value}."
        y = describe(study.effect, self.contrast.outcome)
        return {
            "pn": f"Of those with {x} and {y}, {value} would not have had {y} under {other_x}.",
            "ps": f"Of those with {other_x} and without {y}, {value} would have had {y} under {x}.",
            "pns": f"Of everyone, {value} would have {y} under {x} but not under {other_x}.",
            "harm": f"Of everyone, {value} would have {y} under {other_x} but not under {x}.",
            "ace": f"{change} the share with {y} by {value}.",
            "benefit": f"Selecting a unit at random has a mean payoff of {value}.",
        }[quantity]


def _chance(event: NDArray[np.bool_], given: NDArray[np.bool_] | None = None) -> Estimand:
    if given is None:
        return Estimand(event.astype(int))
    return Estimand(*(part.astype(int) for part in np.broadcast_arrays(event & given, given)))


def _condition(study: CausalStudy, types: ResponseFunctions, text: str) -> NDArray[np.bool_]:
    """Which types meet all the comma-separated comparisons of ``text``, in each arm."""
    met = np.ones((1, 1), bool)
    with located(f"the event {text!r}"):
        if "|" in text:
            raise CfinvError(f"put the evidence in {option('given')}")
        for comparison in re.split(f",{_OUTSIDE_BRACKETS}", text):
            left, symbol, right = [*map(str.strip, _RELATION.split(comparison, maxsplit=1)), "", ""][:3]
            if not right or (term := _term(study, types, left)) is None:
                raise CfinvError(f"cannot read {comparison.strip()!r}; {_SYNTAX}")
            met = met & _compared(*term, symbol, _right_side(study, types, term[0], right))
    return met


def _right_side(study: CausalStudy, types: ResponseFunctions, variable: Levels, text: str) -> Any:
    """The code of a level, or the codes of another term for the same variable."""
    try:
        return variable.code(text.strip("'\""))
    except CfinvError as not_a_level:
        try:
            other = _term(study, types, text)
        except CfinvError:
            other = None
        if other is None or other[0] is not variable:
            raise not_a_level from None
        return other[1]


def _compared(variable: Levels, codes: NDArray[np.int64], symbol: str, other: Any) -> NDArray[np.bool_]:
    relation = OPERATORS["==" if symbol == "=" else symbol]
    if symbol in ("=", "==", "!="):
        return relation(codes, other)
    if variable.numbers is None:
        raise CfinvError(f"{symbol} needs ordered levels, but those of {variable.column!r} are names")
    ranks = np.argsort(np.argsort(np.array(variable.numbers, object)))
    return relation(ranks[codes], ranks[other])


def _term(study: CausalStudy, types: ResponseFunctions, text: str) -> tuple[Levels, NDArray[np.int64]] | None:
    """The variable in ``text`` and its codes by type: X, Y, Y1 or Y(1), or with the columns' names."""
    cause, effect, name = fold(study.cause.column), fold(study.effect.column), fold(text)
    seen = {"x": (study.cause, types.choices), "y": (study.effect, types.effects)}
    seen |= {cause: seen["x"], effect: seen["y"]}
    if name in seen:
        return seen[name]
    setting = rf"(?:(?:x|{re.escape(cause)}) ?==? ?)?"
    pattern = rf"(?:{re.escape(effect)}|y)(?: ?[(\[]{setting}(.+)[)\]]|_?(.+))"
    # The level keeps its case if it can, since Aa and aa may be two.
    match = re.fullmatch(pattern, text, re.IGNORECASE) or re.fullmatch(pattern, name)
    return match and (study.effect, types.outcomes[[study.cause.code((match[1] or match[2]).strip("'\""))]])
