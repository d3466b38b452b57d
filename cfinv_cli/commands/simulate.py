"""The command ``cfinv simulate``."""

from typing import Annotated, Any

import typer

from cfinv_cli import options
from cfinv_cli.output import emit


def _list(name: str, description: str) -> Any:
    return typer.Option(name, metavar="A,B,...", help=description, show_default=False)


def simulate(
    model: options.Model = "graded-anti-causal",
    methods: Annotated[
        str | None,
        _list(
            "--methods",
            "From none, marginal, conditional, reweighting, subsampling, group-dro, pairing. Default: all.",
        ),
    ] = None,
    strengths: Annotated[str | None, _list("--strengths", "Default: each method's own.")] = None,
    seeds: Annotated[int, typer.Option(help="How many training samples to draw.")] = 5,
    gammas: Annotated[
        str | None,
        _list(
            "--gammas", "P(Y = Z) in each test domain. Default: 0.05 to 0.95, as far as the model reaches."
        ),
    ] = None,
    family: Annotated[
        str | None,
        typer.Option(
            metavar="selection|confounding", help="How the domains differ. Default: as in the model."
        ),
    ] = None,
    shift: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL", help="Also test on this model, with a changed mechanism say. Repeatable."
        ),
    ] = None,
    rows: Annotated[int, typer.Option(help="Rows in each training sample.")] = 10_000,
    hidden: Annotated[str, typer.Option(metavar="A,B,...", help="The layers' widths; 0 is linear.")] = "16",
    steps: Annotated[int, typer.Option(help="Training steps.")] = 400,
    rule: Annotated[
        str | None,
        typer.Option(
            metavar="signature|worst-group|balanced",
            help="How validation data chooses a strength. Default: signature, if the graph implies one.",
        ),
    ] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Train every method on samples of a causal model, and test it in shifted domains and on counterfactuals.

    For a finite model, the exact Bayes, invariant and minimax rules stand beside the learned ones.
    """
    from scm.examples.catalogue import file_or_example

    causal_model = file_or_example(model)
    shifts = {name: file_or_example(name) for name in shift or ()}
    listed = {"methods": (methods, str), "strengths": (strengths, float), "gammas": (gammas, float)}
    given: dict[str, Any] = {
        name: options.split(f"--{name}", text, kind)
        for name, (text, kind) in listed.items()
        if text is not None
    }
    widths = [] if hidden.strip() == "0" else options.split("--hidden", hidden, int)

    from estimators.simulator import running
    from estimators.tabular.networks import Network

    result = running.simulate(
        causal_model,
        seeds=seeds,
        family=family,
        shifts=shifts,
        rows=rows,
        network=Network(widths, steps),
        rule=rule,
        seed=seed,
        **given,
    )
    emit(result, as_json, report, graph=causal_model)
