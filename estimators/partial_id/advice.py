"""What the terms of a report on bounds mean, and what to do after it."""

from collections.abc import Mapping

from cfinv.errors import option
from cfinv.report.phrases import PROBABILITIES_OF_CAUSATION
from estimators.partial_id.data.study import CausalStudy
from estimators.partial_id.solving import Bound

MEANINGS = {
    **PROBABILITIES_OF_CAUSATION,
    "harm": "Harm is the chance that the effect comes without the cause, and only without it.",
    "ace": "The average effect is the difference between giving everyone the cause and giving it to no one.",
    "benefit": "The payoff is the mean gain from treating a unit, at the payoffs given.",
    "event": "Event is the probability of the event that was asked about.",
    "query": "Y(X=1) is the value that Y would have had if X had been set to 1.",
}


def definitions(found: Mapping[str, Bound], has_limits: bool) -> list[str]:
    """A sentence on bounds, and one for each quantity."""
    bounds = (
        "Data seldom fix such a quantity, so bounds give the range that they allow. Sharp bounds cannot be "
        "narrowed without more assumptions."
    ) + " Confidence limits also allow for sampling noise." * has_limits
    return [*(MEANINGS[name] for name in found if name in MEANINGS), bounds]


def next_steps(found: Mapping[str, Bound], has_limits: bool, study: CausalStudy | None) -> list[str]:
    """Quote the right figures, and narrow them where that is possible. A graph has no ``study``."""
    steps = ["Check the assumptions listed with the result, since the bounds hold only if they do."]
    if has_limits:
        steps.append("If the tables are a sample, quote the confidence limits, which more rows will narrow.")
    if not all(bound.identified or bound.lower is None for bound in found.values()):
        data = ", such as a trial beside a survey," * (not (study and study.trial and study.observed))
        assumption = f", such as `{option('monotone' if study else 'increasing')}`" * (
            not (study and study.monotone)
        )
        steps.append(
            f"More rows will not narrow the bounds themselves. Another kind of data{data} may, and so may an "
            f"assumption that you can defend{assumption}."
        )
    return steps
