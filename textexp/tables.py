"""Text classifiers on a table's columns, as ``cfinv stress``, ``features`` and ``audit`` take them."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.answers import Answers
from cfinv.errors import CfinvError, option, worded
from cfinv.io.export import write_table
from cfinv.io.tables import TableLike, read_table
from cfinv.levels import Levels
from cfinv.predictor import Predictor
from textexp.backends.classifiers import Classifier, as_classifier
from textexp.behavioural.contrast_sets import Contrast, contrast
from textexp.behavioural.invariance import stress
from textexp.behavioural.stress_result import Stress
from textexp.edits.features import Overlap
from textexp.edits.perturbations import swap_list
from textexp.necessity.analysis import features
from textexp.necessity.result import Features
from textexp.texts import table_counterfactuals, table_texts

_OF_THE_MODEL = ("labels", "label", "threshold", "max_length", "device")


def stress_table(
    model: Any,
    data: TableLike,
    *,
    perturb: Sequence[str] = (),
    swap: Sequence[tuple[str, str]] = (),
    swaps: TableLike | None = None,
    **options: Any,
) -> Stress | Contrast:
    """A behavioural test on a table's columns: the invariance test, or with ``y`` the contrast set.

    Args:
        model: Anything that ``Classifier`` takes.
        data: A file or a DataFrame.
        perturb: Names of perturbations.
        swap: Words or phrases, each with its replacement.
        swaps: A table of more, with the columns word and replacement.
        **options: The columns ``text``, ``text_pair``, ``counterfactual``, ``counterfactual_pair``, ``y``,
            ``counterfactual_y`` and ``group``; ``skip_empty``; and the options of ``Classifier`` and
            ``stress``.

    Returns:
        The result of ``stress``, or with ``y`` that of ``contrast``.

    References:
        Ribeiro et al. (2020), Beyond accuracy: behavioral testing of NLP models with CheckList.
    """
    is_contrast = options.get("y") is not None
    if not is_contrast and (options.get("group") or options.get("counterfactual_y")):
        raise CfinvError(
            f"{option('group')} and {option('counterfactual_y')} pair up labels, which needs {option('y')}"
        )
    if is_contrast and (perturb or swap or swaps is not None):
        raise CfinvError(f"a perturbation keeps the label, so its test has no use for {option('y')}")
    if swaps is not None:
        frame = read_table(swaps, ["word", "replacement"])
        swap = [
            *zip(columns.texts(frame, "word"), columns.texts(frame, "replacement", ""), strict=True),
            *swap,
        ]
    edits: list[Any] = [*dict.fromkeys(perturb), *([swap_list(swap)] if swap else [])]
    arguments = _arguments(model, data, **options)
    return contrast(**arguments) if is_contrast else stress(perturbation=edits or None, **arguments)


def features_table(
    model: Any,
    data: TableLike,
    *,
    feature: Sequence[Any] = (),
    overlap: bool = False,
    replacements: Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    **options: Any,
) -> Features:
    """The probabilities of necessity and sufficiency of features, on a table's columns.

    Args:
        model: Anything that ``Classifier`` takes.
        data: A file or a DataFrame.
        feature: The features to examine.
        overlap: Examine the word overlap of pairs too.
        replacements: Remove a feature by putting one of these in its place.
        out: Write PN and PS in each context to this table.
        **options: The columns, as in ``stress_table``, and the options of ``Classifier`` and ``features``.

    Returns:
        The result of ``features``.

    References:
        Joshi, Pan and He (2022), Are all spurious features in natural language alike?
    """
    if replacements is not None:
        if options.get("removal") is not None:
            raise CfinvError(f"give {option('removal')} or {option('replacements')}, not both")
        options["removal"] = replacements
    if (
        out is not None
        and isinstance(data, str | os.PathLike)
        and os.path.realpath(out) == os.path.realpath(data)
    ):
        raise CfinvError(f"{option('out')} would overwrite the data file {data}")
    result = features(
        features=[*feature, *[Overlap()] * overlap] or None, **_arguments(model, data, **options)
    )
    if out is not None:
        write_table(result.contexts(), out)
    return result


def _arguments(
    model: Any,
    data: TableLike,
    *,
    text: str,
    text_pair: str | None = None,
    counterfactual: str | None = None,
    counterfactual_pair: str | None = None,
    skip_empty: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The arguments of the function on lists. The model is loaded only once the table has been checked."""
    roles: Mapping[str, str] = {"y": "y", "counterfactual_y": "counterfactual_y", "group": "groups"}
    labelled = {roles[role]: name for role in roles if (name := options.pop(role, None)) is not None}
    names = [name for name in (text, text_pair, counterfactual, counterfactual_pair) if name is not None]
    frame = read_table(data, [*names, *labelled.values()])
    for name in names:
        is_filled = table_texts(frame, name)[1]
        if not (is_filled.all() or (skip_empty and is_filled.any())):
            advice = f"; {worded('skip_empty=True', '--skip-empty')} leaves such rows out" * (not skip_empty)
            raise columns.cell_error(frame, name, ~is_filled, f"a text is needed{advice}")
        frame = frame[is_filled]
    for role, name in labelled.items():
        columns.levels(frame, name, is_label=True)  # so that an error names the file's row
        options[role] = columns.column(frame, name)
    texts = table_texts(frame, text, text_pair)[0]
    edited = table_counterfactuals(frame, texts, counterfactual, counterfactual_pair)
    classifier = as_classifier(model, **{name: options.pop(name, None) for name in _OF_THE_MODEL})
    return {"model": classifier, "texts": texts, "counterfactuals": edited, **options}


class TextColumn(Predictor):
    """A text classifier as a predictor of a table. Calling it gives the probabilities, a column a label."""

    def __init__(self, model: Any, names: tuple[str, str | None], options: Mapping[str, Any]) -> None:
        super().__init__(self.__call__)
        self._model, self._names, self._options = model, names, options

    @cached_property
    def _classifier(self) -> Classifier:
        return as_classifier(self._model, **self._options)

    def answer(self, inputs: Any, *, y: Levels | None = None, any_scale: bool = False) -> Answers:
        texts, is_filled = table_texts(inputs, *self._names)
        if not is_filled.any():
            raise CfinvError(f"no row has a text in {' and '.join(map(repr, filter(None, self._names)))}")
        answers = self._classifier.answer(list(compress(texts, is_filled)), any_scale=any_scale)
        return answers.take(np.where(is_filled, is_filled.cumsum() - 1, -1))

    def __call__(self, frame: pd.DataFrame) -> pd.DataFrame:
        answers = self.answer(frame)
        table = pd.DataFrame(answers.scores, frame.index, list(answers.classes))
        return table.iloc[:, -1:] if answers.is_single else table


def text_predictor(
    model: Any,
    text: str,
    text_pair: str | None = None,
    *,
    output: str | None = None,
    labels: Sequence[object] | None = None,
    max_length: int | None = None,
) -> Predictor:
    """A text classifier as the ``prediction`` of ``estimators.audit``.

    Args:
        model: Anything that ``Classifier`` takes. A named one is loaded only once the table has been checked.
        text: The column of texts. A row with an empty text has no prediction.
        text_pair: The column of second texts.
        output: Keep this label's probability alone, which a model with independent outputs needs.
        labels: The names of the model's outputs, in order.
        max_length: Cut texts at this many tokens.

    Returns:
        A predictor of tables. Calling it on one gives the probabilities, a column for each label.
    """
    threshold = None if output is None else 0.5
    options = {"label": output, "labels": labels, "threshold": threshold, "max_length": max_length}
    return TextColumn(model, (text, text_pair), options)
