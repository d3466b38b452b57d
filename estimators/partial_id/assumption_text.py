"""What an analysis assumed, in words for a reader who is not a specialist."""

from estimators.partial_id.data.design import OBSERVATIONAL, Design
from estimators.partial_id.data.inputs import Rows
from estimators.partial_id.data.study import Study, describe


def assumptions(study: Study, design: Design, rows: dict[str, Rows]) -> tuple[str, ...]:
    """One sentence for each thing that the bounds rest on."""
    cause, effect, covariates = study.cause.column, study.effect.column, ", ".join(design.covariates)
    within = f" among units alike in {covariates}" if covariates else ""
    said = []
    if study.trial:
        said.append(
            f"In the experimental data, {cause} was assigned at random{within}, and taken as assigned."
        )
        if not study.observed:
            arms = ", with its arms as they are" if study.exogenous else ""
            said.append(f"The results describe the population of the trial{arms}.")
    if study.observed:
        said.append(_sampling(design, effect))
        if study.trial:
            said.append("Both tables come from the same population.")
    for kind, table in rows.items():
        if table.weights is not None:
            said.append(f"The {kind} rows are weighted by {design.weight}, and were sampled independently.")
    if study.instrument:
        said.append(
            f"The instrument {study.instrument.column} is as good as random{within}, "
            f"and affects {effect} only through {cause}."
        )
    if study.exogenous:
        said.append(f"Exogeneity: nothing confounds {cause} and {effect}{within}.")
    elif study.observed:
        said.append(f"Anything may confound {cause} and {effect} where units chose {cause}.")
    if study.monotone:
        said.append(_monotonicity(study))
    if covariates:
        said.append(f"{cause} has no effect on {covariates}.")
    if design.by:
        said.append(
            f"All this also holds in each subgroup, and {cause} has no effect on {', '.join(design.by)}."
        )
    sizes = [tally.totals[study.populated].sum(axis=(2, 3)) for tally in study.samples.values()]
    if empty := sum(int((size == 0).sum()) for size in sizes):
        said.append(
            f"Nothing is assumed of an arm without units, which widens the bounds; there are {empty:,}."
        )
    if absent := len(study.strata) - len(study.populated):
        said.append(f"Strata that the observational data lacks have no weight; there are {absent:,}.")
    return tuple(said)


def _sampling(design: Design, effect: str) -> str:
    if design.prevalence is not None:
        return (
            f"The {OBSERVATIONAL} data is a case-control sample, drawn by {effect} alone from a population "
            f"in which the prevalence is {float(design.prevalence):g}."
        )
    return (
        f"The {OBSERVATIONAL} data is taken as a sample of the population. "
        "For a case-control study, which samples by the outcome, give --prevalence."
    )


def _monotonicity(study: Study) -> str:
    if len(study.cause.names) == len(study.effect.names) == 2:
        return f"Monotonicity: {describe(study.cause, 1)} never prevents {describe(study.effect, 1)}."
    cause, effect = (
        f"{variable.column} ({' < '.join(variable.names)})" for variable in (study.cause, study.effect)
    )
    return f"Monotonicity: raising {cause} never lowers {effect}."
