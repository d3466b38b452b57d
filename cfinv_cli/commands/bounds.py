"""``cfinv bounds``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cfinv_cli.options import Json, Report, split
from cfinv_cli.output import emit

_DATA, _LEVELS, _ASSUMPTIONS, _QUESTIONS = "Data", "Levels", "Assumptions", "Further questions"


def _option(panel: str, metavar: str | None, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


def _payoff(text: str) -> tuple[str, float]:
    kind, equals, value = text.partition("=")
    if not equals:
        raise ValueError("write complier=100,always=-60,never=0,defier=-140")
    return kind.strip().lower(), float(value)


def _columns(options: list[str] | None) -> list[str]:
    return [name.strip() for option in options or () for name in option.split(",")]


def bounds(
    cause: Annotated[str, _option(_DATA, "COL", "The treatment or exposure.")],
    effect: Annotated[str, _option(_DATA, "COL", "What it may have caused.")],
    experimental: Annotated[Path | None, _option(_DATA, "FILE", "A randomised trial.")] = None,
    observational: Annotated[Path | None, _option(_DATA, "FILE", "A sample in which units chose.")] = None,
    count: Annotated[str | None, _option(_DATA, "COL", "Units in each row; otherwise one.")] = None,
    weight: Annotated[str | None, _option(_DATA, "COL", "Survey weights.")] = None,
    prevalence: Annotated[
        float | None, _option(_DATA, "SHARE", "For case-control data: the outcome's share of the population.")
    ] = None,
    treated: Annotated[str | None, _option(_LEVELS, "LEVEL", "The treatment, unless 1, yes or true.")] = None,
    untreated: Annotated[
        str | None, _option(_LEVELS, "LEVEL", "What to compare it with, among several.")
    ] = None,
    outcome: Annotated[
        str | None, _option(_LEVELS, "LEVEL", "The effect's level of interest, likewise.")
    ] = None,
    monotone: Annotated[
        bool,
        typer.Option(
            "--monotone", help="The treatment never prevents the outcome.", rich_help_panel=_ASSUMPTIONS
        ),
    ] = False,
    exogenous: Annotated[
        bool,
        typer.Option("--exogenous", help="Nothing confounds cause and effect.", rich_help_panel=_ASSUMPTIONS),
    ] = False,
    adjust: Annotated[
        list[str] | None, _option(_ASSUMPTIONS, "COLS", "Nothing but these confounds them.")
    ] = None,
    covariates: Annotated[
        list[str] | None,
        _option(_ASSUMPTIONS, "COLS", "The cause does not affect these; they narrow the bounds."),
    ] = None,
    instrument: Annotated[
        str | None, _option(_ASSUMPTIONS, "COL", "As good as random, and acts only through the cause.")
    ] = None,
    by: Annotated[list[str] | None, _option(_QUESTIONS, "COLS", "Also report each subgroup.")] = None,
    event: Annotated[
        str | None,
        _option(
            _QUESTIONS, "TEXT", 'Bound any event: "Y0=0,Y1=3" has effect 0 under cause 0, and 3 under 1.'
        ),
    ] = None,
    given: Annotated[str | None, _option(_QUESTIONS, "TEXT", 'Evidence for the event: "X=1,Y=1".')] = None,
    payoffs: Annotated[
        str | None,
        _option(_QUESTIONS, "TEXT", "Bound the mean of complier=100,always=-60,never=0,defier=-140."),
    ] = None,
    confidence: Annotated[float | None, typer.Option(help="The confidence level; 0.95 unless given.")] = None,
    limits: Annotated[bool, typer.Option(help="Allow for sampling noise, given whole counts.")] = True,
    witnesses: Annotated[
        Path | None,
        typer.Option(metavar="DIR", file_okay=False, help="Write a model that attains each bound."),
    ] = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Bound the probabilities of necessity and sufficiency from a trial, an observational study, or both."""
    from estimators.partial_id import analysis

    result = analysis.bounds(
        experimental,
        observational,
        cause=cause,
        effect=effect,
        count=count,
        weight=weight,
        treated=treated,
        untreated=untreated,
        outcome=outcome,
        monotone=monotone,
        exogenous=exogenous,
        instrument=instrument,
        covariates=_columns(covariates),
        adjust=_columns(adjust),
        by=_columns(by),
        prevalence=prevalence,
        event=event,
        given=given,
        payoffs=None if payoffs is None else dict(split("--payoffs", payoffs, _payoff)),
        confidence=confidence,
        limits=limits,
    )
    if witnesses is not None:
        result.save_witnesses(witnesses)
    emit(result, as_json, report)
