"""The command ``cfinv verify``."""

from enum import StrEnum
from typing import Annotated, Any

import typer

from cfinv.errors import CfinvError
from cfinv_cli.options import Json, Loss, LossOption, Report, given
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
        FamilyChoice | None,
        typer.Option(help="How target domains differ. By default it follows from the model."),
    ] = None,
    loss: LossOption = Loss.SQUARED,
    conjecture: Annotated[
        list[str] | None, typer.Option(help="Also check a claim such as 'anti-causal => marginal-signature'.")
    ] = None,
    symbolic: Annotated[
        bool, typer.Option("--symbolic", help="Prove 3.2 and 4.2 for all parameter values.")
    ] = False,
    values: Annotated[
        int | None, typer.Option(min=2, help="With --symbolic: values of each variable (2).")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(min=0, help="With --symbolic: the time budget (120).")
    ] = None,
    models: Annotated[
        int | None, typer.Option(min=0, help="With no model: how many random ones (330).")
    ] = None,
    seed: Annotated[int | None, typer.Option(min=0, help="With no model: their seed (0).")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with 1 if a repaired statement or a conjecture is refuted.")
    ] = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Which statements of Veitch et al. (2021) hold on a causal model, exactly, and why others fail."""
    import scm
    from scm.examples.catalogue import file_or_example

    proving, surveying = given(values=values, seconds=seconds), given(models=models, seed=seed)
    if proving and not symbolic:
        raise CfinvError(f"--{min(proving)} needs --symbolic")
    if surveying and (symbolic or model):
        raise CfinvError(
            f"--{min(surveying)} concerns random models, which a model or --symbolic does not use"
        )
    causal_model = None if model is None else file_or_example(model)
    shared: dict[str, Any] = {
        "family": family and family.value,
        "loss": loss.value,
        "conjectures": conjecture or (),
    }
    result: Any
    if symbolic:
        result = scm.prove(causal_model, **shared, **proving)
    elif causal_model is None:
        result = scm.survey(**shared, **surveying)
    elif not causal_model.is_finite:
        from estimators.independence.model_checks import verify_by_sampling

        if family or conjecture or loss is not Loss.SQUARED:
            raise CfinvError("--family, --loss and --conjecture need a finite model")
        result = verify_by_sampling(causal_model)
    else:
        result = scm.verify(causal_model, **shared)
    emit(result, as_json, report, graph=causal_model, failed=check and result.refuted)
