"""The command ``cfinv causation``."""

from typing import Annotated

import typer

from cfinv_cli.options import Json, Model, Report, flag, split
from cfinv_cli.output import emit


def causation(
    model: Model,
    cause: Annotated[str, flag("The variable to intervene on.")],
    effect: Annotated[str, flag("The outcome.")],
    cause_values: Annotated[
        str | None, flag("The cause's value of interest, then the one to compare with.", "A,B")
    ] = None,
    effect_values: Annotated[str | None, flag("The same for the effect.", "A,B")] = None,
    given: Annotated[
        str | None, flag("Speak only of units where this holds, as in 'Age == 1'.", "EVENT")
    ] = None,
    selected: Annotated[
        bool, typer.Option("--selected", help="Speak of the units that selection keeps.")
    ] = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Exact probabilities of necessity (PN), sufficiency (PS) and both (PNS), from a causal model."""
    import scm
    from scm.core.values import value_from_text

    causes, effects = (
        None if text is None else tuple(split(option, text, value_from_text))
        for option, text in (("--cause-values", cause_values), ("--effect-values", effect_values))
    )
    result = scm.causation(
        model, cause, effect, cause_values=causes, effect_values=effects, given=given, selected=selected
    )
    emit(result, as_json, report, graph=result.model)
