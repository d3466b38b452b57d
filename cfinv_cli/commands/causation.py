"""The command ``cfinv causation``."""

from typing import Annotated

import typer

from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.options import flag


def causation(
    model: options.Model,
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
) -> Result:
    """Exact probabilities of necessity (PN), sufficiency (PS) and both (PNS), from a causal model."""
    given_here = dict(locals())
    import scm
    from scm.core.values import value_from_text

    return scm.causation(
        **options.keywords(given_here, cause_values=value_from_text, effect_values=value_from_text)
    )
