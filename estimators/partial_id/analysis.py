"""``bounds``: from data and options to a result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

from cfinv.errors import CfinvError
from cfinv.progress import progress
from estimators.partial_id.assumption_text import assumptions
from estimators.partial_id.data.design import EXPERIMENTAL, OBSERVATIONAL, Design
from estimators.partial_id.data.inputs import Data, is_table
from estimators.partial_id.data.study import Study
from estimators.partial_id.linear.conflicts import ContradictionError
from estimators.partial_id.linear.queries import KINDS, Question
from estimators.partial_id.results import Bounds
from estimators.partial_id.solving import DEFAULT_CONFIDENCE, Problem


def bounds(
    experimental: Data | None = None,
    observational: Data | None = None,
    *,
    cause: str | None = None,
    effect: str | None = None,
    count: str | None = None,
    weight: str | None = None,
    treated: object = None,
    untreated: object = None,
    outcome: object = None,
    monotone: bool = False,
    exogenous: bool = False,
    instrument: str | None = None,
    covariates: str | Sequence[str] = (),
    adjust: str | Sequence[str] = (),
    by: str | Sequence[str] = (),
    prevalence: float | None = None,
    event: str | None = None,
    given: str | None = None,
    payoffs: Mapping[str, float] | None = None,
    confidence: float | None = None,
    limits: bool = True,
) -> Bounds:
    """Sharp bounds on PN, PS, PNS, harm, the average effect and any counterfactual event.

    Args:
        experimental: a randomised trial. A file or DataFrame, or nested lists of counts indexed [x][y];
            lists have a leading axis for each of ``by``, ``covariates``, ``adjust`` and ``instrument``.
        observational: a sample of the same population, in which units chose the cause.
        cause: its column. Likewise ``effect``, and the ``count`` and survey ``weight`` of each row.
        treated: the level that is the treatment, unless that is 1, yes or true. ``untreated`` is the level
            to compare it with, if there are several; ``outcome`` is the effect's level of interest.
        monotone: assume that the treatment never prevents the outcome.
        exogenous: assume that nothing confounds the cause and the effect.
        instrument: a column that is as good as random, and acts on the effect only through the cause.
        covariates: columns that the cause does not affect. They narrow the bounds.
        adjust: confounders. The cause is assumed exogenous given these and any other covariates.
        by: columns whose subgroups each get bounds of their own.
        prevalence: the outcome's share of the population, if the observational data is case-control.
        event: comparisons such as "Y0=0, Y1=3", whose probability to bound ``given`` others.
        payoffs: the value of selecting a "complier", an "always", a "never" and a "defier".
        confidence: the level of the confidence limits, 0.95 unless given. ``limits=False`` skips them.

    Raises:
        ContradictionError: no population has these tables and meets the assumptions.
    """
    sources = {EXPERIMENTAL: experimental, OBSERVATIONAL: observational}
    if instrument and observational is None:  # a trial with non-compliance: units chose the cause
        sources = {OBSERVATIONAL: experimental}
    present = {kind: data for kind, data in sources.items() if data is not None}
    refusals = {
        "give --experimental data, --observational data or both": not present,
        "name the --cause and --effect columns": None in (cause, effect)
        and any(map(is_table, present.values())),
        "an exogenous cause needs no --instrument; drop one of the two": instrument and (exogenous or adjust),
        "--prevalence applies to --observational data": prevalence is not None and observational is None,
        "--given needs an --event": given is not None and event is None,
        "--confidence does nothing without limits": confidence is not None and not limits,
        "--confidence is a level from 0.5 to 0.999": confidence is not None
        and not 0.5 <= confidence <= 0.999,
        f"--payoffs needs a finite number for each of {', '.join(KINDS)}": payoffs is not None
        and not _are_payoffs(payoffs),
    }
    for message, applies in refusals.items():
        if applies:
            raise CfinvError(message)

    design = Design(
        cause="X" if cause is None else cause,
        effect="Y" if effect is None else effect,
        count=count,
        weight=weight,
        instrument=instrument,
        covariates=tuple(dict.fromkeys(_names(covariates) + _names(adjust))),
        by=_names(by),
        treated=treated,
        untreated=untreated,
        outcome=outcome,
        prevalence=prevalence,
        monotone=monotone,
        exogenous=exogenous or bool(adjust),
    )
    rows = design.read(present)
    everyone, subgroups = design.studies(rows)
    if confidence is not None and not everyone.are_counts:
        raise CfinvError("--confidence needs whole counts, since shares carry no sample size")
    level = (confidence or DEFAULT_CONFIDENCE) if limits and everyone.are_counts else None
    question = Question(
        design.contrast(everyone, event is None or payoffs is not None), event, given, payoffs
    )

    def answer(study: Study) -> Bounds:
        found: dict[str, Any] = Problem(study, question).solve(level)
        tallies = {EXPERIMENTAL: study.trial, OBSERVATIONAL: study.observed}
        units = {kind: round(t.units.sum()) for kind, t in tallies.items() if t and rows[kind].are_counts}
        return Bounds(study, question, level, units, assumptions(study, design, rows), **found)

    groups: dict[str, Bounds | str] = {}
    result = answer(everyone)
    for label, study in progress(subgroups.items(), "subgroups"):
        try:
            groups[label] = (
                answer(study) if study.populated else "the population has no units in this subgroup"
            )
        except ContradictionError as error:
            groups[label] = str(error)
    return replace(result, groups=groups)


def _names(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _are_payoffs(payoffs: object) -> bool:
    if not isinstance(payoffs, Mapping) or payoffs.keys() != KINDS.keys():
        return False
    return all(isinstance(value, Real) and math.isfinite(value) for value in payoffs.values())
