from pathlib import Path
from typing import Annotated

import typer

from cfinv.errors import CfinvError
from cfinv_cli import options
from cfinv_cli.commands import _classifier_options as shared
from cfinv_cli.output import emit


def stress(
    model: shared.Model,
    file: shared.File,
    text: shared.TextColumn,
    text_pair: shared.TextPair = None,
    perturb: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="names, gender, identity or punctuation (the default is these four), "
            "adjectives or markers. Repeatable.",
        ),
    ] = None,
    swap: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW", help="Swap a word or phrase. Repeatable.")
    ] = None,
    swaps: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of swaps, with the columns word and replacement."),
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
    examples: Annotated[int, typer.Option(min=0, help="How many of the worst examples to show.")] = 5,
    check: Annotated[
        bool, typer.Option("--check", help="Exit with status 1 if the model fails the test.")
    ] = False,
    tolerance: Annotated[
        float | None,
        typer.Option(help="The share of flips, or of wrong pairs, that --check allows (default 0)."),
    ] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Test whether a text classifier's label survives edits that should not matter.

    With --y, the opposite test, for a feature that the label needs: pairs of texts that share it and differ
    in their label, of which both must be right.
    """
    from textexp.backends.classifiers import Classifier
    from textexp.behavioural import contrast_sets as contrasts
    from textexp.behavioural import files, invariance
    from textexp.behavioural.stress_result import Stress, checked_tolerance

    if tolerance is not None and not check:
        raise CfinvError("--tolerance has no effect without --check")
    if y is None and (group or counterfactual_y):
        raise CfinvError(
            "--group and --counterfactual-y belong to the test on contrasting labels, which needs --y"
        )
    if y is not None and (perturb or swap or swaps):
        raise CfinvError("a perturbation keeps the label, so its test has no use for --y")
    allowed = checked_tolerance(tolerance or 0)
    rows = files.read_rows(
        file, text, text_pair, counterfactual, counterfactual_pair, y, counterfactual_y, group, skip_empty
    )
    names = [name for given in perturb or () for name in options.split("--perturb", given, str)]
    listed = [files.read_swaps(swaps, swap or [])] if swap or swaps else []
    outputs = None if labels is None else options.split("--labels", labels, str)
    classifier = Classifier(
        model, labels=outputs, label=label, threshold=threshold, max_length=max_length, device=device
    )
    result: Stress | contrasts.Contrast
    if rows.y is None:
        result = invariance.stress(
            classifier,
            rows.texts,
            [*dict.fromkeys(names), *listed] or None,
            counterfactuals=rows.counterfactuals,
            examples=examples,
            seed=seed,
        )
    else:
        result = contrasts.contrast(classifier, **vars(rows), examples=examples, seed=seed)
    emit(result, as_json, report, failed=check and not result.passes(allowed))
