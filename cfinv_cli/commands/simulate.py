"""The command ``cfinv simulate``."""

from pathlib import Path
from typing import Annotated

from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.options import flag

_LIST = "A,B,..."
_METHODS = "From none, marginal, conditional, reweighting, subsampling, group-dro, pairing. Default: all."
_GAMMAS = "How often Z goes with the label in each test domain, such as P(Y = Z). Default: 0.05 to 0.95."
_FAMILY = "How the domains differ. Default: as in the model."
_RULE = "How validation data chooses a strength. Default: signature, if the graph implies one."


def simulate(
    model: options.Model = "graded-anti-causal",
    methods: Annotated[str | None, flag(_METHODS, _LIST)] = None,
    strengths: Annotated[str | None, flag("Default: each method's own.", _LIST)] = None,
    seeds: Annotated[int, flag("How many training samples to draw.")] = 5,
    gammas: Annotated[str | None, flag(_GAMMAS, _LIST)] = None,
    family: Annotated[str | None, flag(_FAMILY, "selection|confounding")] = None,
    shift: Annotated[list[str] | None, flag("Also test on this model. Repeatable.", "MODEL")] = None,
    rows: Annotated[int, flag("Rows in each training sample.")] = 10_000,
    hidden: Annotated[str, flag("The layers' widths; 0 is linear.", _LIST)] = "16",
    steps: Annotated[int, flag("Training steps.")] = 400,
    rule: Annotated[str | None, flag(_RULE, "signature|worst-group|balanced")] = None,
    out: Annotated[Path | None, flag("A run folder. The same command resumes it.", "DIR")] = None,
    seed: options.Seed = 0,
    coupling: options.Coupling = None,
) -> Result:
    """Train every method on samples of a causal model, and test it in shifted domains and on counterfactuals.

    For a finite model, the exact Bayes, invariant and minimax rules stand beside the learned ones.
    """
    arguments = options.keywords(locals(), methods=str, strengths=float, gammas=float, hidden=int)
    import estimators

    widths = arguments.pop("hidden")
    network = estimators.Network([] if widths == [0] else widths, arguments.pop("steps"))
    arguments["model"] = options.coupled(model, arguments.pop("coupling", None))
    shifts = {name: options.coupled(name, coupling) for name in arguments.pop("shift", ())}
    return estimators.simulate(network=network, shifts=shifts, **arguments)
