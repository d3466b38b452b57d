"""The command ``cfinv query``."""

from typing import Annotated

import typer

from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.options import flag


def query(
    model: options.Model,
    expression: Annotated[
        str,
        typer.Argument(
            help="An event such as 'Y(X=0) == 0'; a quantity such as 'Y(T=1, M=M(T=0)) - Y(T=0)'; or an "
            "effect: 'ate(T, Y)', 'att(T, Y)', 'nde(T, Y, through=M)' or 'nie(T, Y, through=M)'."
        ),
    ],
    given: options.Given = None,
    before_selection: Annotated[
        bool, flag("Speak of all units, not of those that selection keeps.", None, None, "--before-selection")
    ] = False,
    coupling: options.Coupling = None,
    draws: options.Draws = None,
    seed: options.Seed = 0,
) -> Result:
    """The probability of any counterfactual event, or the mean of any quantity, from a causal model."""
    import scm

    source = options.coupled(model, coupling)
    return scm.ask(
        source, expression, options.all_of(given), selected=not before_selection, draws=draws, seed=seed
    )
