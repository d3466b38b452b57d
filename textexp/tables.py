"""Text classifiers on a table's columns, as ``cfinv stress``, ``rewrite``, ``features`` and ``audit`` do."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.answers import Answers
from cfinv.errors import CfinvError, option, worded
from cfinv.io.export import table_format, write_table
from cfinv.io.outputs import check_output, write_output
from cfinv.io.tables import TableLike, read_table
from cfinv.levels import Levels
from cfinv.predictor import Predictor
from textexp.backends.classifiers import Classifier, as_classifier
from textexp.backends.prompted.endpoint import Endpoint
from textexp.backends.prompted.labelling import PromptedRewriter
from textexp.behavioural.contrast_sets import Contrast, contrast
from textexp.behavioural.invariance import stress
from textexp.behavioural.judges import stress_judge
from textexp.behavioural.rewriting import RewriteEffect, rewrite_effect
from textexp.behavioural.score_shifts import ScoreShift
from textexp.behavioural.stress_result import Stress
from textexp.behavioural.templates import Fills
from textexp.behavioural.term_comparisons import TermComparison, compare_terms
from textexp.edits.features import Overlap
from textexp.edits.perturbations import swap_list
from textexp.edits.terms import read_terms
from textexp.necessity.analysis import features
from textexp.necessity.result import Features
from textexp.texts import table_counterfactuals, table_texts

_OF_THE_MODEL = ("labels", "label", "threshold", "max_length", "device", "prompt", "endpoint")
_OF_EDITS = {"perturb", "swap", "swaps", "terms", "counterfactual", "counterfactual_pair", "text_pair", "y"}
# The options that each kind of test would ignore, by the option that asks for it.
_NO_USE_FOR = {
    None: {"padding"},
    "y": {"padding", "score", "repeats"},
    "answers": _OF_EDITS | {"score"},
    "fill": _OF_EDITS | {"answers", "padding", "repeats"},
}


def stress_table(
    model: Any,
    data: TableLike,
    *,
    perturb: Sequence[str] = (),
    swap: Sequence[tuple[str, str]] = (),
    swaps: TableLike | None = None,
    terms: TableLike | None = None,
    answers: Sequence[str] | None = None,
    fills: Fills | None = None,
    **options: Any,
) -> Stress | ScoreShift | Contrast | TermComparison:
    """A behavioural test on a table's columns: the invariance test, unless an option asks for another.

    Args:
        model: Anything that ``Classifier`` takes.
        data: A file or a DataFrame.
        perturb: Names of perturbations.
        swap: Words or phrases, each with its replacement.
        swaps: A table of more, with the columns word and replacement.
        terms: A table of classes of interchangeable terms, as ``read_terms`` takes it.
        answers: The two columns of answers that a judge chooses between.
        fills: Terms for the slots in the texts, which are then templates.
        **options: The columns ``text``, ``text_pair``, ``counterfactual``, ``counterfactual_pair``, ``y``,
            ``counterfactual_y``, ``group`` and ``cluster``; ``skip_empty``; and the options of ``Classifier``
            and ``stress``.

    Returns:
        The result of ``stress``; with ``y`` of ``contrast``, with ``answers`` of ``stress_judge``, and with
        ``fills`` of ``compare_terms``.

    References:
        Ribeiro et al. (2020), Beyond accuracy: behavioral testing of NLP models with CheckList.
    """
    is_contrast = options.get("y") is not None
    if not is_contrast and (options.get("group") or options.get("counterfactual_y")):
        raise CfinvError(
            f"{option('group')} and {option('counterfactual_y')} pair up labels, which needs {option('y')}"
        )
    if is_contrast and (perturb or swap or swaps is not None or terms is not None):
        raise CfinvError(f"a perturbation keeps the label, so its test has no use for {option('y')}")
    given: dict[str, Any] = {"perturb": perturb, "swap": swap, "answers": answers}
    given |= {"swaps": swaps is not None, "terms": terms is not None}
    test = "fill" if fills is not None else "answers" if answers else "y" if is_contrast else None
    if idle := sorted(name for name in _NO_USE_FOR[test] if (given | options).get(name)):
        within = f"without {option('answers')}" if test is None else f"with {option(test)}"
        raise CfinvError(f"{option(idle[0])} has no effect {within}")
    options = {name: value for name, value in options.items() if name not in _NO_USE_FOR[test]}
    if fills is not None:
        arguments = _arguments(
            model, data, **{name: options[name] for name in options.keys() - {"examples", "seed", "score"}}
        )
        return compare_terms(templates=arguments.pop("texts"), fills=fills, **arguments)
    if answers:
        if isinstance(answers, str) or len(answers) != 2:
            raise CfinvError(f"{option('answers')} names two columns, the first answer's and the second's")
        arguments = _arguments(
            model, data, more_texts=dict(zip(("first", "second"), answers, strict=True)), **options
        )
        return stress_judge(arguments.pop("model"), **arguments)
    if swaps is not None:
        frame = read_table(swaps, ["word", "replacement"])
        swap = [
            *zip(columns.texts(frame, "word"), columns.texts(frame, "replacement", ""), strict=True),
            *swap,
        ]
    edits: list[Any] = [*dict.fromkeys(perturb), *([swap_list(swap)] if swap else [])]
    edits += [] if terms is None else [read_terms(terms)]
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
    force: bool = False,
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
        force: Replace ``out`` even if it is not an earlier, unedited one.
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
    _check_out(out, force, [data, model, *options.values()])
    result = features(
        features=[*feature, *[Overlap()] * overlap] or None, **_arguments(model, data, **options)
    )
    if out is not None:
        write_output(out, partial(write_table, result.contexts()), force)
    return result


def rewrite_table(
    model: Any,
    data: TableLike,
    *,
    rewriter: Any = None,
    rewrite_prompt: str | os.PathLike[str] | None = None,
    rewriter_endpoint: str | Endpoint | None = None,
    wording: Mapping[Any, str] | None = None,
    rewrites: Sequence[str] | None = None,
    out: str | os.PathLike[str] | None = None,
    force: bool = False,
    **options: Any,
) -> RewriteEffect:
    """The effect of an attribute on a score, by rewrites of rewrites, on a table's columns.

    Args:
        model: The scorer: anything that ``Classifier`` takes.
        data: A file or a DataFrame.
        rewriter: A language model, as ``PromptedRewriter`` takes it, or a function.
        rewrite_prompt: Its prompt, which holds ``{text}`` and ``{level}``.
        rewriter_endpoint: Its server.
        wording: What its prompt says for each level.
        rewrites: In place of a rewriter, the columns of ready rewrites and of their rewrites.
        out: Write each row's texts and scores to this table.
        force: Replace ``out`` even if it is not an earlier, unedited one.
        **options: The columns ``text``, ``text_pair``, ``z`` and ``cluster``; ``skip_empty``; and the options
            of ``Classifier`` and ``rewrite_effect``.

    Returns:
        The result of ``rewrite_effect``.

    References:
        Reber et al. (2025), RATE: causal explainability of reward models with imperfect counterfactuals.
    """
    is_prompted = rewrite_prompt is not None
    if (
        (rewriter is None) == (rewrites is None)
        or (rewriter is None and is_prompted)
        or (not is_prompted and (isinstance(rewriter, str | os.PathLike) or rewriter_endpoint or wording))
    ):
        raise CfinvError(
            f"give either {option('rewriter')} with {option('rewrite_prompt')} and its other options, or "
            f"{option('rewrites')}"
        )
    if rewrites is not None and (isinstance(rewrites, str) or len(rewrites) != 2):
        raise CfinvError(f"{option('rewrites')} names two columns: the rewrites, and their rewrites")
    _check_out(out, force, [data, model, *options.values()])
    device = options.get("device") if rewriter_endpoint is None else None
    ready = dict(zip(("once", "twice"), rewrites, strict=True)) if rewrites else {}
    arguments = _arguments(model, data, optional_texts=ready, **options)
    if ready:
        rewriter = arguments.pop("once"), arguments.pop("twice")
    elif rewrite_prompt is not None:
        rewriter = PromptedRewriter(
            rewriter, rewrite_prompt, wording=wording, endpoint=rewriter_endpoint, device=device
        )
    result = rewrite_effect(arguments.pop("model"), rewriter=rewriter, **arguments)
    if out is not None:
        write_output(out, partial(write_table, result.rewrites), force)
    return result


def _check_out(out: str | os.PathLike[str] | None, force: bool, inputs: Sequence[object]) -> None:
    if out is not None:
        table_format(out)
        check_output(out, force, inputs)


def _arguments(
    model: Any,
    data: TableLike,
    *,
    text: str,
    text_pair: str | None = None,
    counterfactual: str | None = None,
    counterfactual_pair: str | None = None,
    more_texts: Mapping[str, str] = {},
    optional_texts: Mapping[str, str] = {},
    skip_empty: bool = False,
    **options: Any,
) -> dict[str, Any]:
    """The arguments of the function on lists. The model is loaded only once the table has been checked."""
    roles = {
        "y": "y",
        "counterfactual_y": "counterfactual_y",
        "group": "groups",
        "cluster": "clusters",
        "z": "z",
    }
    labelled = {roles[role]: name for role in roles if (name := options.pop(role, None)) is not None}
    names = [name for name in (text, text_pair, counterfactual, counterfactual_pair) if name is not None]
    names += more_texts.values()
    frame = read_table(data, [*names, *optional_texts.values(), *labelled.values()])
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
    options |= {
        role: columns.texts(frame, name, "") for role, name in {**more_texts, **optional_texts}.items()
    }
    if edited := table_counterfactuals(frame, texts, counterfactual, counterfactual_pair):
        options["counterfactuals"] = edited
    classifier = as_classifier(model, **{name: options.pop(name, None) for name in _OF_THE_MODEL})
    return {"model": classifier, "texts": texts, **options}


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
        answers = replace(answers, notes=[*answers.notes, *self._classifier.notes])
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
    prompt: str | os.PathLike[str] | None = None,
    endpoint: str | Endpoint | None = None,
) -> Predictor:
    """A text classifier as the ``prediction`` of ``estimators.audit``.

    Args:
        model: Anything that ``Classifier`` takes. A named one is loaded only once the table has been checked.
        text: The column of texts. A row with an empty text has no prediction.
        text_pair: The column of second texts.
        output: Keep this label's probability alone, which a model with independent outputs needs.
        labels: The names of the model's outputs, in order.
        max_length: Cut texts at this many tokens.
        prompt: As in ``Classifier``. A row whose reply fits no label has no prediction.
        endpoint: As in ``Classifier``.

    Returns:
        A predictor of tables. Calling it on one gives the probabilities, a column for each label.
    """
    threshold = None if output is None else 0.5
    options = {"label": output, "labels": labels, "threshold": threshold, "max_length": max_length}
    return TextColumn(model, (text, text_pair), options | {"prompt": prompt, "endpoint": endpoint})
