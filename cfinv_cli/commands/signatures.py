"""The command ``cfinv signatures``."""

from typing import Annotated

import typer

from cfinv_cli.options import Json, Report, split
from cfinv_cli.output import emit


def signatures(
    graph: Annotated[
        str,
        typer.Argument(
            help="Edges such as 'U -> Y -> W, U -> Z -> A'; a model file; or a built-in model's name."
        ),
    ],
    z: Annotated[str | None, typer.Option("--z", help="The variable that predictions should ignore.")] = None,
    invariant: Annotated[
        str | None, typer.Option(metavar="A,B", help="The features that Z does not affect.")
    ] = None,
    observed: Annotated[
        str | None, typer.Option(metavar="A,B", help="What a signature may condition on, usually the label.")
    ] = None,
    selected: Annotated[
        str | None, typer.Option(metavar="A,B", help="What the data were selected on.")
    ] = None,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Which independence tests every invariant predictor passes, in any causal graph."""
    import scm
    from scm.examples.catalogue import file_or_example

    lists = {"invariant": invariant, "observed": observed, "selected": selected}
    names = {option: split(f"--{option}", text, str) for option, text in lists.items() if text is not None}
    source = graph if "->" in graph else file_or_example(graph)
    emit(scm.derive_signatures(source, z=z, **names), as_json, report)
