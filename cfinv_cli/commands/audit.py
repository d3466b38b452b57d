"""The command ``cfinv audit``."""

from pathlib import Path
from typing import Annotated

import typer

from cfinv.errors import CfinvError
from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.options import flag

_GATE, _TEST, _TEXTS = "A gate for CI", "Decisions and the test", "Score texts in place of --prediction"
_OF_THE_MODEL = ("model", "text", "text_pair", "output", "max_length")


def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table of rows not used in training.")],
    z: Annotated[
        list[str], flag("The attribute. Repeat it to judge several, alone and crossed.", "COL", None, "--z")
    ],
    structure: options.StructureOption,
    prediction: Annotated[
        list[str] | None, flag("Probabilities, scores or labels. Repeat it if each label has its own.", "COL")
    ] = None,
    y: Annotated[str | None, flag("True labels; optional for causal-confounded.", "COL", None, "--y")] = None,
    baseline: Annotated[
        list[str] | None, flag("An earlier model's predictions, to compare with.", "COL")
    ] = None,
    tolerance: Annotated[
        float, flag("Pass an effect size up to this, whatever the p-value.", "MMD2", _GATE)
    ] = 0.0,
    alpha: Annotated[float, flag("The test's level.", "P", _GATE)] = 0.05,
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
    missing: options.Missing = None,
    categorical: options.Categorical = None,
    seed: options.Seed = 0,
) -> Result:
    """Test whether predictions depend on Z in a way that the causal structure forbids.

    Shows accuracy by (y, z) group and the demographic-parity or equalised-odds gap. Passing is necessary for
    counterfactual invariance, not sufficient.
    """
    arguments = options.keywords(locals(), labels=str, bandwidth=float)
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
