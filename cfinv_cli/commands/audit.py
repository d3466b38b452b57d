"""cfinv audit: test a file of predictions for the signature of counterfactual invariance."""

from pathlib import Path
from typing import Annotated, Any

import typer

from cfinv.errors import CfinvError
from cfinv_cli.options import Json, Report, Seed, StructureOption, split
from cfinv_cli.output import emit


def _option(name: str, metavar: str, text: str, panel: str | None = None, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, **limits)


_GATE, _TEST, _TEXTS = "A gate for CI", "Decisions and the test", "Score texts in place of --prediction"


def audit(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table of rows not used in training.")],
    z: Annotated[list[str], _option("--z", "COL", "The attribute. Repeat it to cross several.")],
    structure: StructureOption,
    prediction: Annotated[
        list[str] | None,
        _option(
            "--prediction", "COL", "Probabilities, scores or labels. Repeat it if each label has its own."
        ),
    ] = None,
    y: Annotated[str | None, _option("--y", "COL", "True labels; optional for causal-confounded.")] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with status 1 if the audit fails.", rich_help_panel=_GATE)
    ] = False,
    tolerance: Annotated[
        float, _option("--tolerance", "MMD2", "Pass an effect size up to this, whatever the p-value.", _GATE)
    ] = 0.0,
    alpha: Annotated[float, _option("--alpha", "P", "The test's level.", _GATE)] = 0.05,
    threshold: Annotated[
        float | None,
        _option("--threshold", "X", "The least positive score: 0.5 for probabilities, 0 for logits.", _TEST),
    ] = None,
    positive: Annotated[
        str | None, _option("--positive", "LABEL", "The label that high scores stand for.", _TEST)
    ] = None,
    permutations: Annotated[
        int, _option("--permutations", "N", "0 gives the asymptotic test.", _TEST, min=0)
    ] = 1000,
    bandwidth: Annotated[
        str | None,
        _option(
            "--bandwidth", "A,B", "Fixed bandwidths, to compare runs. Default: scaled to the data.", _TEST
        ),
    ] = None,
    model: Annotated[
        str | None, _option("--model", "NAME", "A text classifier's name or folder.", _TEXTS)
    ] = None,
    text: Annotated[str | None, _option("--text", "COL", "The texts.", _TEXTS)] = None,
    text_pair: Annotated[
        str | None, _option("--text-pair", "COL", "The second text of each pair.", _TEXTS)
    ] = None,
    output: Annotated[
        str | None, _option("--output", "LABEL", "Audit this label's probability alone.", _TEXTS)
    ] = None,
    max_length: Annotated[
        int | None, _option("--max-length", "N", "Cut texts to N tokens.", _TEXTS, min=1)
    ] = None,
    seed: Seed = 0,
    as_json: Json = False,
    report: Report = None,
) -> None:
    """Test whether predictions depend on Z in a way that the causal structure forbids.

    Shows accuracy by (y, z) group and the demographic-parity or equalised-odds gap. Passing is necessary for
    counterfactual invariance, not sufficient.
    """
    predictor: Any = prediction
    if (model is None) == (not prediction):
        raise CfinvError("give either --prediction COL, or --model NAME with --text COL")
    if model is None and (text, text_pair, output, max_length) != (None,) * 4:
        raise CfinvError("--text, --text-pair, --output and --max-length need --model")
    if model is not None:
        if text is None:
            raise CfinvError("--model needs --text COL")
        from textexp.backends.auditing import text_predictor

        predictor = text_predictor(model, text, text_pair, output=output, max_length=max_length)
    from estimators.auditing import auditor

    result = auditor.audit(
        file,
        predictor,
        z,
        y,
        structure=structure,
        tolerance=tolerance,
        alpha=alpha,
        threshold=threshold,
        positive=positive,
        permutations=permutations,
        seed=seed,
        bandwidth=None if bandwidth is None else split("--bandwidth", bandwidth, float),
    )
    emit(result, as_json, report, graph=structure, failed=check and not result.passed)
