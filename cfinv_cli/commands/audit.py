"""The command ``cfinv audit``."""

from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from cfinv.errors import CfinvError
from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.commands import _classifier_options as shared
from cfinv_cli.options import flag

_GATE, _TEST, _TEXTS = "A gate for CI", "Decisions and the test", "Score texts in place of --prediction"
_ROWS = "What a row stands for"
_STRUCTURE_HELP = get_args(options.StructureOption)[1].help
_OF_THE_MODEL = ("model", "text", "text_pair", "output", "max_length", "prompt", "endpoint")


@shared.with_endpoints()
def audit(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table of rows not used in training.")],
    z: Annotated[
        list[str], flag("The attribute. Repeat it to judge several, alone and crossed.", "COL", None, "--z")
    ],
    structure: Annotated[
        Literal["anti-causal", "causal-confounded", "causal-selected", "unknown"],
        flag(f"{_STRUCTURE_HELP} With unknown, both signatures are shown and there is no verdict."),
    ],
    prediction: Annotated[
        list[str] | None, flag("Probabilities, scores or labels. Repeat it if each label has its own.", "COL")
    ] = None,
    y: Annotated[str | None, flag("True labels; optional for causal-confounded.", "COL", None, "--y")] = None,
    baseline: Annotated[
        list[str] | None, flag("An earlier model's predictions, to compare with.", "COL")
    ] = None,
    continuous: Annotated[
        list[str] | None, flag("This column of Y or Z is a measurement, as age is. Repeatable.", "COL")
    ] = None,
    count: Annotated[str | None, flag("How many units each row stands for.", "COL", _ROWS)] = None,
    weight: Annotated[str | None, flag("Survey weights.", "COL", _ROWS)] = None,
    cluster: Annotated[
        str | None, flag("Which rows go together, as those of one person or template do.", "COL", _ROWS)
    ] = None,
    max_gap: Annotated[
        float | None, flag("Judge by the gap in decision rates: 0.05 allows 5 points.", "SHARE", _GATE)
    ] = None,
    no_worse: Annotated[
        float | None,
        flag("Judge by the gap's growth from the baseline's: 0.01 allows 1 point.", "SHARE", _GATE),
    ] = None,
    tolerance: Annotated[
        float, flag("Pass an effect size up to this, whatever the p-value.", "MMD2", _GATE)
    ] = 0.0,
    alpha: Annotated[float, flag("The level of the test and of the gap's interval.", "P", _GATE)] = 0.05,
    threshold: Annotated[
        float | None, flag("The least positive score: 0.5 for probabilities, 0 for logits.", "X", _TEST)
    ] = None,
    positive: Annotated[str | None, flag("The label that high scores stand for.", "LABEL", _TEST)] = None,
    labels: Annotated[
        str | None, flag("The label that each output stands for, in order.", "A,B", _TEST)
    ] = None,
    permutations: Annotated[int, flag("0 gives the asymptotic test.", "N", _TEST, min=0)] = 1000,
    bandwidth: Annotated[
        str | None, flag("Fixed bandwidths, to compare runs. Default: scaled to the data.", "A,B", _TEST)
    ] = None,
    model: Annotated[str | None, flag("A text classifier's name or folder.", "NAME", _TEXTS)] = None,
    text: Annotated[str | None, flag("The texts.", "COL", _TEXTS)] = None,
    text_pair: Annotated[str | None, flag("The second text of each pair.", "COL", _TEXTS)] = None,
    output: Annotated[str | None, flag("Audit this label's probability alone.", "LABEL", _TEXTS)] = None,
    max_length: Annotated[int | None, flag("Cut texts to N tokens.", "N", _TEXTS, min=1)] = None,
    prompt: shared.Prompt = None,
    endpoint: shared.Address = None,
    missing: options.Missing = None,
    categorical: options.Categorical = None,
    header: options.Header = None,
    seed: options.Seed = 0,
) -> Result:
    """Test whether predictions depend on Z in a way that the causal structure forbids.

    Shows rates and accuracy by group, and the demographic-parity or equalised-odds gap. Passing is necessary
    for counterfactual invariance, not sufficient.
    """
    arguments = options.keywords(locals(), labels=str, bandwidth=float)
    if arguments.pop("context").params["check"] and structure == "unknown":
        raise CfinvError("--structure unknown gives no verdict, so there is nothing for --check to enforce")
    of_model = {name: arguments.pop(name) for name in _OF_THE_MODEL if name in arguments}
    if bool(of_model) == bool(prediction) or (of_model and None in (model, text)):
        raise CfinvError(
            "give either --prediction COL, or --model NAME with --text COL and its other options"
        )
    if of_model:
        import textexp

        arguments["prediction"] = textexp.text_predictor(**of_model, labels=arguments.pop("labels", None))
    import estimators

    return estimators.audit(**arguments)
