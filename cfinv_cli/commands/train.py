"""The command ``cfinv train``."""

from pathlib import Path
from typing import Annotated

import typer

from cfinv.report.results import Result
from cfinv_cli import options
from cfinv_cli.commands import _training_options as shared
from cfinv_cli.commands._training_options import about_data, about_training


def train(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table with a row for each text.")],
    text: Annotated[str, about_data("The text.")],
    y: Annotated[str, about_data("The label. Its values become the model's label names.", "--y")],
    structure: options.StructureOption,
    out: shared.Out,
    z: Annotated[str | None, about_data("What the model must not lean on; it may be empty.", "--z")] = None,
    z_words: Annotated[
        str | None, about_data("Z is whether one of these is in the text, or in --z.", metavar="A,B")
    ] = None,
    text_pair: Annotated[str | None, about_data("The second text of a pair.")] = None,
    counterfactual: Annotated[str | None, about_data("The text with Z changed, to train on.")] = None,
    counterfactual_pair: Annotated[str | None, about_data("The second text with Z changed.")] = None,
    swap_words: Annotated[
        str | None, about_data("Interchangeable terms, such as identities, to swap.", metavar="A,B")
    ] = None,
    split: Annotated[str | None, about_data("Holds train, validation or test; by default 70/15/15.")] = None,
    missing: options.Missing = None,
    categorical: options.Categorical = None,
    header: options.Header = None,
    model: shared.Model = None,
    preset: shared.Preset = None,
    methods: Annotated[str | None, about_training("By default, a few that differ.", metavar="A,B")] = None,
    strengths: shared.Strengths = None,
    seeds: Annotated[int | None, about_training("Runs of each setting; two or more give intervals.")] = None,
    seed: shared.FirstSeed = None,
    rule: shared.Rule = None,
    epochs: Annotated[int | None, about_training("By default 3, or more for a small file.")] = None,
    batch_size: shared.BatchSize = None,
    max_length: shared.MaxLength = None,
    learning_rate: shared.LearningRate = None,
    patience: shared.Patience = None,
    rows_per_cell: shared.RowsPerCell = None,
    device: shared.Device = None,
    precision: shared.Precision = None,
    ray_address: shared.RayAddress = None,
    ray_gpus: shared.RayGpus = None,
    ray_cpus: shared.RayCpus = None,
) -> Result | None:
    """Fine-tune a text classifier that does not lean on Z.

    Trains a few methods and an unpenalised model, chooses on validation data, compares them on test data, and
    writes the chosen one to DIR/model, where transformers.pipeline loads it.
    """
    arguments = options.keywords(locals(), methods=str, strengths=float, z_words=str, swap_words=str)
    import textexp

    return shared.in_first_process(textexp.train(**arguments))
