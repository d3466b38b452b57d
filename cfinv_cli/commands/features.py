"""The command ``cfinv features``."""

from pathlib import Path
from typing import Annotated, Literal

from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.commands import _classifier_options as shared
from cfinv_cli.options import flag

_FEATURE = "A word or phrase, or 'no|never' for either. Repeatable. By default, the words tied to a label."


@shared.with_endpoints("Further rounds follow, for the edits of each feature.")
def features(
    model: shared.Model,
    file: shared.File,
    text: shared.TextColumn,
    text_pair: shared.TextPair = None,
    feature: Annotated[list[str] | None, flag(_FEATURE, "WORD")] = None,
    overlap: Annotated[bool, flag("Examine the word overlap of pairs.", None, None, "--overlap")] = False,
    part: Annotated[
        Literal["first", "second"] | None, flag("The text of a pair that has the words (default second).")
    ] = None,
    reference: Annotated[str | None, flag("A model whose labels stand for the true ones.", "MODEL")] = None,
    removal: Annotated[
        Literal["infill", "delete"] | None, flag("How a feature is removed (default infill).")
    ] = None,
    replacements: Annotated[
        str | None, flag("Remove a feature by putting one of these in its place.", "A,B")
    ] = None,
    infiller: Annotated[
        str | None, flag("The masked language model (default DistilBERT, for English).", "MODEL")
    ] = None,
    candidates: Annotated[int | None, flag("How many words to examine if none is named (default 6).")] = None,
    contexts: Annotated[int, flag("The most rows behind each PN and each PS.")] = 100,
    draws: Annotated[int | None, flag("Edits of each row (default 3).")] = None,
    y: shared.Y = None,
    counterfactual: shared.Counterfactual = None,
    counterfactual_pair: shared.CounterfactualPair = None,
    counterfactual_y: shared.CounterfactualY = None,
    skip_empty: shared.SkipEmpty = False,
    label: shared.Label = None,
    threshold: shared.Threshold = None,
    labels: shared.Labels = None,
    max_length: shared.MaxLength = None,
    device: shared.Device = None,
    prompt: shared.Prompt = None,
    endpoint: shared.Address = None,
    out: Annotated[
        Path | None, flag("Write PN and PS in each context to this table.", "FILE", dir_okay=False)
    ] = None,
    force: options.Force = False,
    missing: options.Missing = None,
    categorical: options.Categorical = None,
    header: options.Header = None,
    seed: options.Seed = 0,
) -> Result:
    """Estimate how necessary (PN) and how sufficient (PS) a word or phrase is for a label.

    The labels are the model's own, unless they come from --reference or from given pairs (--y,
    --counterfactual and --counterfactual-y). Then it also shows where the model leans on a feature that the
    label does not need.
    """
    arguments = options.keywords(locals(), labels=str, replacements=str)
    import textexp

    return textexp.features_table(**arguments)
