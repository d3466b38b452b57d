"""The command ``cfinv falsify``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cfinv.errors import CfinvError
from cfinv_cli.options import Json, Loss, LossOption, Report, Seed
from cfinv_cli.output import emit


def falsify(
    statement: Annotated[
        str,
        typer.Argument(
            help="A theorem such as '3.2(3)'; a conjecture such as 'anti-causal => marginal-signature'; "
            "or 'all', to drop each hypothesis of each theorem in turn."
        ),
    ],
    as_printed: Annotated[
        bool, typer.Option("--as-printed", help="Use the paper's hypotheses, unrepaired.")
    ] = False,
    drop: Annotated[
        list[str] | None, typer.Option(metavar="HYPOTHESIS", help="Leave this hypothesis out.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", dir_okay=False, help="Write the counterexample to this new file."),
    ] = None,
    loss: LossOption = Loss.SQUARED,
    models: Annotated[int, typer.Option(min=1, help="The most models to try.")] = 3000,
    seconds: Annotated[float, typer.Option(min=0, help="The most time to take.")] = 60.0,
    seed: Seed = 0,
    check: Annotated[bool, typer.Option("--check", help="Exit with 1 if a counterexample is found.")] = False,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Search random models for one that meets a statement's hypotheses and breaks its conclusion."""
    import scm

    options: dict[str, Any] = {
        "as_printed": as_printed,
        "loss": loss.value,
        "models": models,
        "seconds": seconds,
        "seed": seed,
    }
    result: scm.Ablation | scm.Falsification
    if statement == "all":
        if drop or out:
            raise CfinvError("--drop and --out need one statement, not 'all'")
        result = scm.ablate(**options)
    else:
        if out is not None:
            scm.Falsification.check_destination(out)
        result = scm.falsify(statement, drop=drop or (), **options)
        if out is not None and result.found:
            result.save(out)
    emit(result, as_json, report, failed=check and result.found)
