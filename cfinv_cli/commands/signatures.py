"""The command ``cfinv signatures``."""

from typing import Annotated

import typer

from cfinv_cli.options import Json, Report, flag, split
from cfinv_cli.output import emit


def signatures(
    graph: Annotated[
        str,
        typer.Argument(
            help="Edges such as 'U -> Y -> W, U -> Z -> A'; a model file; or a built-in model's name."
        ),
    ],
    z: Annotated[str | None, typer.Option("--z", help="The variable that predictions should ignore.")] = None,
    invariant: Annotated[str | None, flag("The features that Z does not affect.", "A,B")] = None,
    observed: Annotated[
        str | None, flag("What a signature may condition on, usually the label.", "A,B")
    ] = None,
    selected: Annotated[str | None, flag("What the data were selected on.", "A,B")] = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Which independence tests every invariant predictor passes, in any causal graph."""
    import scm

    lists = {"invariant": invariant, "observed": observed, "selected": selected}
    names = {option: split(f"--{option}", text, str) for option, text in lists.items() if text is not None}
    emit(scm.derive_signatures(graph, z=z, **names), as_json, report)
