"""The command ``cfinv stress``."""

from pathlib import Path
from typing import Annotated

from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.commands import _classifier_options as shared
from cfinv_cli.options import flag

_NAMES = (
    "names, gender, identity or punctuation (the default is these four), adjectives or markers. Repeatable."
)
_LATER = (
    "An invariance test then asks up to 140 of these texts again, and all of them if the answers vary; with "
    "--repeats N it sends N times this count. If all get one label, it tries up to 1,000 unedited rows."
)
_JUDGES, _TEMPLATES = "A judge of two answers", "Templates"


@shared.with_endpoints(_LATER)
def stress(
    model: shared.Model,
    file: shared.File,
    text: shared.TextColumn,
    text_pair: shared.TextPair = None,
    perturb: Annotated[list[str] | None, flag(_NAMES, "NAME")] = None,
    swap: Annotated[list[str] | None, flag("Swap a word or phrase. Repeatable.", "OLD=NEW")] = None,
    swaps: Annotated[
        Path | None, flag("A table of swaps, with the columns word and replacement.", "FILE")
    ] = None,
    terms: Annotated[
        Path | None, flag("A table of interchangeable terms, with the columns class and term.", "FILE")
    ] = None,
    counterfactual: shared.Counterfactual = None,
    counterfactual_pair: shared.CounterfactualPair = None,
    y: shared.Y = None,
    counterfactual_y: shared.CounterfactualY = None,
    group: shared.Group = None,
    cluster: shared.Cluster = None,
    skip_empty: shared.SkipEmpty = False,
    label: shared.Label = None,
    threshold: shared.Threshold = None,
    labels: shared.Labels = None,
    max_length: shared.MaxLength = None,
    device: shared.Device = None,
    prompt: shared.Prompt = None,
    endpoint: shared.Address = None,
    score: Annotated[
        bool, flag("Measure the shift in a score, a rating or --label's probability.", None, None, "--score")
    ] = False,
    repeats: Annotated[
        int | None, flag("Answers to each text. Default: two if some are seen to vary.", "N", min=1)
    ] = None,
    answers: Annotated[
        str | None, flag("The answers to --text, to exchange and pad.", "COL,COL", _JUDGES)
    ] = None,
    padding: Annotated[str | None, flag("What is appended to an answer.", "TEXT", _JUDGES)] = None,
    fill: Annotated[
        list[str] | None, flag("Compare these terms in the slot {SLOT}. Repeatable.", "SLOT=A,B", _TEMPLATES)
    ] = None,
    fills: Annotated[
        list[Path] | None, flag("A table of slots that change together. Repeatable.", "FILE", _TEMPLATES)
    ] = None,
    examples: Annotated[int, flag("How many of the worst examples to show.", min=0)] = 5,
    tolerance: Annotated[
        float, flag("What the verdict allows: a share of flips or wrong pairs, or a shift in SDs.")
    ] = 0.0,
    missing: options.Missing = None,
    categorical: options.Categorical = None,
    header: options.Header = None,
    seed: options.Seed = 0,
) -> Result:
    """Test whether a model's label, score or choice survives edits that should not matter.

    With --y, the opposite test, for a feature that the label needs: pairs of texts that share it and differ
    in their label, of which both must be right.
    """
    arguments = options.keywords(locals(), perturb=str, labels=str, answers=str)
    arguments["swap"] = [options.pair("--swap", each, "OLD=NEW") for each in swap or ()]
    if fill or fills:
        lists = (options.pair("--fill", each, "SLOT=A,B") for each in arguments.pop("fill", ()))
        arguments["fills"] = [*({slot: terms.split(",")} for slot, terms in lists), *(fills or ())]
    import textexp

    return textexp.stress_table(**arguments)
