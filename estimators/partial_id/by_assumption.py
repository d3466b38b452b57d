"""How the bounds narrow as data and assumptions are added."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from cfinv.errors import LimitError
from cfinv.report.plotting import BLUE, GREY, SKY, plain, subplots
from estimators.partial_id.data.study import Study
from estimators.partial_id.linear.conflicts import ContradictionError
from estimators.partial_id.linear.queries import Question
from estimators.partial_id.linear.response_functions import check_size
from estimators.partial_id.solving import Bound, Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLES = {
    "pn": "PN",
    "ps": "PS",
    "pns": "PNS",
    "harm": "Harm",
    "ace": "Average effect",
    "benefit": "Payoff",
    "event": "Event",
}


def _steps(study: Study) -> Iterator[tuple[str, Study]]:
    """Studies that use ever more of the data and the assumptions. The last is ``study`` itself."""
    bare = replace(study, monotone=False, exogenous=False)
    step = bare.regroup(np.zeros(len(study.strata), np.int64), ("",))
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


def narrowing(
    study: Study, question: Question, confidence: float | None, final: dict[str, Bound]
) -> dict[str, dict[str, Bound]]:
    """The bounds at each step. One that is too large, or that pooled data contradict, is left out."""
    *earlier, (last, _) = _steps(study)
    found = {}
    for label, step in earlier:
        with contextlib.suppress(ContradictionError, LimitError):
            arms = len(step.instrument.names) if step.instrument else 1
            levels = len(step.cause.names), len(step.effect.names)
            check_size(*levels, arms, step.monotone, step.exogenous, len(step.strata))
            found[label] = Problem(step, question).solve(confidence)
    return found | {last: final}


def plot_bounds(rows: Mapping[str, Mapping[str, Bound]], confidence: float | None, title: str) -> "Figure":
    """A panel for each quantity, with a bar for each row's bounds and a line for its confidence limits."""
    names = list(next(iter(rows.values())))
    columns = min(len(names), 3)
    lines = -(-len(names) // columns)
    size = (2.2 + 2.6 * max(columns, 2), 0.8 + lines * (0.9 + 0.3 * len(rows)))
    figure, axes = subplots(lines, columns, size, sharey=True, squeeze=False)
    for panel, name in zip(axes.flat, names, strict=False):
        for row, bound in enumerate(found[name] for found in rows.values()):
            if bound.lower is None or bound.upper is None:
                panel.annotate(
                    "undefined", (0.5, row), xycoords=panel.get_yaxis_transform(), ha="center", color=GREY
                )
                continue
            if bound.confidence_lower is not None:
                panel.plot(
                    [bound.confidence_lower, bound.confidence_upper], [row, row], color=GREY, linewidth=1
                )
            ends = [float(bound.lower), float(bound.upper)]
            panel.plot(ends, [row, row], color=SKY, linewidth=8, solid_capstyle="butt")
            panel.plot(ends, [row, row], "|", color=BLUE, markersize=11, markeredgewidth=2)
        panel.set_title(TITLES[name])
        panel.set_yticks(range(len(rows)), map(plain, rows))
        panel.set_ylim(len(rows) - 0.5, -0.5)
        panel.grid(axis="y", visible=False)
        panel.locator_params(axis="x", nbins=5)
    for panel in axes.flat[len(names) :]:
        panel.remove()
    limits = f"; lines are {confidence * 100:g}% confidence limits" if confidence else ""
    figure.suptitle(title)
    figure.supxlabel(f"Bars are sharp bounds{limits}", fontsize="medium")
    return figure
