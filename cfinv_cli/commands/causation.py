"""The command ``cfinv causation``."""

from typing import Annotated

import typer

from cfinv.errors import CfinvError
from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.options import flag


def causation(
    model: options.Model,
    cause: Annotated[list[str], flag("The variable to intervene on. Repeat it to set several together.")],
    effect: Annotated[str, flag("The outcome.")],
    cause_values: Annotated[
        list[str] | None,
        flag("The cause's value of interest, then the one to compare with. Once for each cause.", "A,B"),
    ] = None,
    effect_values: Annotated[str | None, flag("The same for the effect.", "A,B")] = None,
    given: options.Given = None,
    selected: Annotated[
        bool, typer.Option("--selected", help="Speak of the units that selection keeps.")
    ] = False,
    coupling: options.Coupling = None,
    draws: options.Draws = None,
    seed: options.Seed = 0,
) -> Result:
    """The probabilities of necessity (PN), sufficiency (PS) and both (PNS), from a causal model."""
    given_here = dict(locals())
    import scm
    from scm.core.values import value_from_text

    arguments = options.keywords(given_here, cause=str, effect_values=value_from_text)
    if cause_values:
        if len(cause_values) != len(arguments["cause"]):
            raise CfinvError("give --cause-values once for each cause, in the same order")
        pairs = ([value_from_text(part.strip()) for part in pair.split(",")] for pair in cause_values)
        arguments["cause_values"] = dict(zip(arguments["cause"], pairs, strict=True))
    arguments["model"] = options.coupled(model, arguments.pop("coupling", None))
    arguments["given"] = options.all_of(given)
    return scm.causation(**arguments)
