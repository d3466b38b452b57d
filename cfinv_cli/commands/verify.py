"""The command ``cfinv verify``."""

from typing import Annotated, Literal

import typer

from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.options import flag


def verify(
    model: Annotated[
        str | None,
        typer.Argument(
            help="A model file or a built-in model's name. With none: the built-in models and random ones."
        ),
    ] = None,
    family: Annotated[
        Literal["selection", "confounding"] | None,
        flag("How target domains differ. By default it follows from the model."),
    ] = None,
    coupling: options.Coupling = None,
    loss: options.Loss = "squared",
    conjecture: Annotated[
        list[str] | None, flag("Also check a claim such as 'anti-causal => marginal-signature'.")
    ] = None,
    symbolic: Annotated[
        bool, typer.Option("--symbolic", help="Prove 3.2 and 4.2 for all parameter values.")
    ] = False,
    values: Annotated[int | None, flag("With --symbolic: values of each variable (2).", min=2)] = None,
    seconds: Annotated[float | None, flag("With --symbolic: the time budget (120).", min=0)] = None,
    models: Annotated[int | None, flag("With no model: how many random ones (330).", min=0)] = None,
    seed: Annotated[int | None, flag("With no model: their seed (0).", min=0)] = None,
) -> Result:
    """Which statements of Veitch et al. (2021) hold on a causal model, exactly, and why others fail."""
    arguments = options.keywords(locals())
    import estimators

    arguments["model"] = options.coupled(model, arguments.pop("coupling", None))
    return estimators.verify(conjectures=arguments.pop("conjecture", ()), **arguments)
