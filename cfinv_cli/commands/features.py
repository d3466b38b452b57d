from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from cfinv.errors import CfinvError
from cfinv_cli import options
from cfinv_cli.commands import _classifier_options as shared
from cfinv_cli.output import emit


def features(
    model: shared.Model,
    file: shared.File,
    text: shared.TextColumn,
    text_pair: shared.TextPair = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(
            metavar="WORD",
            help="A word or phrase, or 'no|never' for either. Repeatable. "
            "Without it, the words most associated with the label.",
        ),
    ] = None,
    overlap: Annotated[bool, typer.Option("--overlap", help="Examine the word overlap of pairs.")] = False,
    part: Annotated[
        Literal["first", "second"] | None,
        typer.Option(help="The text of a pair that has the words (default second)."),
    ] = None,
    reference: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A model whose labels stand for the true ones.")
    ] = None,
    removal: Annotated[
        Literal["infill", "delete"] | None, typer.Option(help="How a feature is removed (default infill).")
    ] = None,
    replacements: Annotated[
        str | None, typer.Option(metavar="A,B", help="Remove a feature by putting one of these in its place.")
    ] = None,
    infiller: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="The masked language model (default DistilBERT, for English)."),
    ] = None,
    candidates: Annotated[
        int | None, typer.Option(help="How many words to examine if none is named (default 6).")
    ] = None,
    contexts: Annotated[int, typer.Option(help="The most rows behind each PN and each PS.")] = 100,
    draws: Annotated[int | None, typer.Option(help="Edits of each row (default 3).")] = None,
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
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", dir_okay=False, help="Write PN and PS in each context to this table."),
    ] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Estimate how necessary (PN) and how sufficient (PS) a word or phrase is for a label.

    The labels are the model's own, unless they come from --reference or from given pairs (--y,
    --counterfactual and --counterfactual-y). Then it also shows where the model leans on a feature that the
    label does not need.
    """
    from cfinv.io.export import write_table
    from textexp.backends.classifiers import Classifier
    from textexp.behavioural import files
    from textexp.edits.features import Overlap
    from textexp.necessity import analysis as necessity

    if removal is not None and replacements is not None:
        raise CfinvError("give --removal or --replacements, not both")
    if out is not None and out.resolve() == file.resolve():
        raise CfinvError(f"--out would overwrite the data file {file}")
    rows = files.read_rows(
        file, text, text_pair, counterfactual, counterfactual_pair, y, counterfactual_y, skip_empty=skip_empty
    )
    outputs = None if labels is None else options.split("--labels", labels, str)
    named: list[Any] = [*(feature or ()), *[Overlap()] * overlap]
    result = necessity.features(
        Classifier(
            model, labels=outputs, label=label, threshold=threshold, max_length=max_length, device=device
        ),
        rows.texts,
        named or None,
        reference=reference,
        y=rows.y,
        counterfactuals=rows.counterfactuals,
        counterfactual_y=rows.counterfactual_y,
        removal=removal if replacements is None else options.split("--replacements", replacements, str),
        infiller=infiller,
        part=part,
        candidates=candidates,
        contexts=contexts,
        draws=draws,
        seed=seed,
    )
    emit(result, as_json, report)
    if out is not None:
        write_table(result.contexts(), out)
