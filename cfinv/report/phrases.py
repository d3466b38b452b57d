"""The definitions and the advice that several results share."""

from cfinv.errors import worded

INTERVALS = "Square brackets hold a 95% interval, which a picture draws as a line."
INVARIANCE = "A predictor is counterfactually invariant if changing Z alone would never change its answer."
P_VALUE = "p is the chance of finding so much dependence if there were none."
SQUARED_MMD = (
    "squared MMD (maximum mean discrepancy), a distance between distributions that is 0 if they are the same"
)
PROBABILITY_CHANGE = (
    "The mean change in probability is how far the predicted probabilities move, from 0 to 1 (100%)."
)

PROBABILITIES_OF_CAUSATION = {
    "pn": "PN, the probability of necessity, is the chance that the effect would have been absent without "
    "the cause, where both happened.",
    "ps": "PS, the probability of sufficiency, is the chance that the cause would have brought the effect, "
    "where neither happened.",
    "pns": "PNS is the chance that the effect comes with the cause, and only with it.",
}

#: The probabilities of causation as a headline or a plot names them.
IN_WORDS = {"PN": "Necessity (PN)", "PS": "Sufficiency (PS)", "PNS": "Both (PNS)"}

_IN_PYTHON = {
    "audit": "estimators.audit",
    "bounds": "estimators.bounds",
    "falsify": "scm.falsify",
    "features": "textexp.features",
    "simulate": "estimators.simulate",
    "stress": "textexp.stress",
    "train": "textexp.train",
    "verify": "scm.verify",
}


def tool(command: str) -> str:
    """A command, or from Python the function behind it, marked as code for a next step."""
    return f"`{worded(_IN_PYTHON[command], f'cfinv {command}')}`"


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{number:,} {noun}{'s' * (number != 1)}"


def keep_checking() -> str:
    """The step after a pass."""
    how = worded("call `.enforce()` on the result in a test", "run this command in CI with `--check`")
    return f"To keep it so as the model changes, {how}."
