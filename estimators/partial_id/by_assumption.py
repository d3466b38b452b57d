"""How the bounds narrow as data and assumptions are added."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from cfinv.errors import LimitError
from estimators.partial_id.data.study import CausalStudy
from estimators.partial_id.linear.conflicts import ContradictionError
from estimators.partial_id.linear.estimands import Question
from estimators.partial_id.linear.response_functions import check_size
from estimators.partial_id.solving import Bound, BoundsSolver


def _steps(study: CausalStudy) -> Iterator[tuple[str, CausalStudy]]:
    """Studies that use ever more of the data and the assumptions. The last is ``study`` itself."""
    bare = replace(study, monotone=False, exogenous=False)
    step = bare.regroup(dict.fromkeys(range(len(study.strata)), ""))
    if step.trial:
        yield "Experimental data", replace(step, observed=None, instrument=None)
    if step.observed:
        pooled = step.observed.map(lambda cells: cells.sum(axis=1, keepdims=True))
        yield "Observational data", replace(step, trial=None, observed=pooled, instrument=None)
        if step.trial:
            yield "Both", replace(step, observed=pooled, instrument=None)
    if study.instrument:
        yield "+ instrument", step
    if len(study.strata) > 1:
        yield "+ covariates", bare
    if study.exogenous:
        yield "+ exogeneity", replace(study, monotone=False)
    if study.monotone:
        yield "+ monotonicity", study


def bounds_by_assumption(
    study: CausalStudy, question: Question, confidence: float | None, final: dict[str, Bound]
) -> dict[str, dict[str, Bound]]:
    """The bounds at each step. One that is too large, or that pooled data contradict, is left out."""
    *earlier, (last, _) = _steps(study)
    found = {}
    for label, step in earlier:
        with contextlib.suppress(ContradictionError, LimitError):
            check_size(step)
            found[label] = BoundsSolver(step, question).solve(confidence)
    return found | {last: final}
