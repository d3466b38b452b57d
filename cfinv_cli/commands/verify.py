"""The command ``cfinv verify``."""

from enum import StrEnum
from typing import Annotated

import typer

from cfinv_cli.options import Check, Json, Loss, LossOption, Report, flag
from cfinv_cli.output import emit


class FamilyChoice(StrEnum):
    SELECTION = "selection"
    CONFOUNDING = "confounding"


def verify(
    model: Annotated[
        str | None,
        typer.Argument(
            help="A model file or a built-in model's name. With none: the built-in models and random ones."
        ),
    ] = None,
    family: Annotated[
        FamilyChoice | None, flag("How target domains differ. By default it follows from the model.")
    ] = None,
    loss: LossOption = Loss.SQUARED,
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
    check: Check = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Which statements of Veitch et al. (2021) hold on a causal model, exactly, and why others fail."""
    import estimators

    result = estimators.verify(
        model,
        family=family and family.value,
        loss=loss.value,
        conjectures=conjecture or (),
        symbolic=symbolic,
        values=values,
        seconds=seconds,
        models=models,
        seed=seed,
    )
    emit(result, as_json, report, graph=getattr(result, "model", None), check=check)
