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
    counterfactual: shared.Counterfactual = None,
    counterfactual_pair: shared.CounterfactualPair = None,
    y: shared.Y = None,
    counterfactual_y: shared.CounterfactualY = None,
    group: shared.Group = None,
    skip_empty: shared.SkipEmpty = False,
    label: shared.Label = None,
    threshold: shared.Threshold = None,
    labels: shared.Labels = None,
    max_length: shared.MaxLength = None,
    device: shared.Device = None,
    examples: Annotated[int, flag("How many of the worst examples to show.", min=0)] = 5,
    tolerance: Annotated[
        float, flag("The share of flips, or of wrong pairs, that the verdict allows.")
    ] = 0.0,
    missing: options.Missing = None,
    categorical: options.Categorical = None,
    seed: options.Seed = 0,
) -> Result:
    """Test whether a text classifier's label survives edits that should not matter.

    With --y, the opposite test, for a feature that the label needs: pairs of texts that share it and differ
    in their label, of which both must be right.
    """
    arguments = options.keywords(locals(), perturb=str, labels=str)
    arguments["swap"] = [options.pair("--swap", each, "OLD=NEW") for each in swap or ()]
    import textexp

    return textexp.stress_table(**arguments)
