"""The command ``cfinv causation``."""

from typing import Annotated

import typer

from cfinv_cli.options import Json, Model, Report, split
from cfinv_cli.output import emit


def causation(
    model: Model,
    cause: Annotated[str, typer.Option(help="The variable to intervene on.")],
    effect: Annotated[str, typer.Option(help="The outcome.")],
    cause_values: Annotated[
        str | None,
        typer.Option(metavar="A,B", help="The cause's value of interest, then the one to compare with."),
    ] = None,
    effect_values: Annotated[str | None, typer.Option(metavar="A,B", help="The same for the effect.")] = None,
    given: Annotated[
        str | None,
        typer.Option(metavar="EVENT", help="Speak only of units where this holds, as in 'Age == 1'."),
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
    from scm.examples.catalogue import file_or_example

    causal_model = file_or_example(model)
    causes, effects = (
        None if text is None else tuple(split(option, text, value_from_text))
        for option, text in (("--cause-values", cause_values), ("--effect-values", effect_values))
    )
    result = scm.causation(
        causal_model,
        cause,
        effect,
        cause_values=causes,
        effect_values=effects,
        given=given,
        selected=selected,
    )
    emit(result, as_json, report, graph=causal_model)
