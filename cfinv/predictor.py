"""The one adapter for whatever gives answers: columns, a function, a lookup table or a scikit-learn model."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.answers import Answers, NoAnswer, as_table, from_labels, from_scores
from cfinv.errors import CfinvError, listed, option
from cfinv.levels import Levels, key, plain_name, truths
from cfinv.progress import progress

_NUMERAL = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?", re.IGNORECASE)


class Predictor:
    """A black-box predictor, which is called as it is and whose outputs are checked.

    An answer is a label, one probability (that of the second class), a row of probabilities, a mapping from
    labels to probabilities, what a ``transformers`` pipeline gives, or for a text ``NoAnswer``.

    Args:
        source: A function, a fitted scikit-learn model, a mapping from each input to its answer, or the names
            of columns that hold answers.
        labels: The names of its outputs, in order.
        label: Ask only whether the answer is this label. Independent outputs need it.
        threshold: The label holds from this probability up. By default the likeliest label holds, or each of
            independent outputs from 0.5.
    """

    rows_per_call = 256
    competes: bool | None = None  # whether the highest score decides; if unknown, their sums tell

    def __init__(
        self,
        source: Any,
        *,
        labels: Sequence[object] | None = None,
        label: object = None,
        threshold: float | None = None,
    ) -> None:
        if threshold is not None and not 0 < threshold < 1:
            raise CfinvError(f"the threshold must lie between 0 and 1, got {threshold}")
        self.source, self.label, self.threshold = source, label, threshold
        self.name: str = getattr(source, "__name__", type(source).__name__)
        self.columns = (
            [source] if isinstance(source, str) else [*source] if isinstance(source, list | tuple) else []
        )
        self.is_estimator = hasattr(source, "predict") and not callable(source)
        if not (self.columns or self.is_estimator or callable(source) or isinstance(source, Mapping)):
            raise CfinvError(f"a predictor is a function, a model or a column of answers, not {self.name}")
        self.labels = None if labels is None else tuple(map(str, labels))
        if self.labels is not None and len(set(map(key, self.labels))) < max(len(self.labels), 1):
            raise CfinvError(f"the labels {listed(self.labels)} are not distinct")
        own: Any = getattr(source, "classes_", None) if self.is_estimator else None
        self._fitted = pd.Index(own) if np.ndim(own) == 1 else None
        self.classes = self.labels or (
            None if self._fitted is None else tuple(map(plain_name, map(str, own)))
        )

    def answer(self, inputs: Any, *, y: Levels | None = None, any_scale: bool = False) -> Answers:
        """The checked answers.

        Args:
            inputs: A table, which a function gets whole; or a list, of which it gets each distinct item once,
                in batches sorted by length.
            y: The true labels. They only tell whether a table's whole numbers are labels or scores.
            any_scale: Accept scores that are not probabilities.

        Returns:
            An answer for each row. Only an empty cell or a ``NoAnswer`` leaves a row without one.
        """
        return self.decided(self.outputs(inputs, y=y), any_scale)

    def outputs(self, inputs: Any, *, y: Levels | None = None, are_scores: bool = False) -> Answers:
        """The answers as they were given, for ``decided`` or ``scored`` to read.

        Args:
            inputs: As in ``answer``.
            y: As in ``answer``.
            are_scores: Whole numbers are scores, unless the predictor has labels or is asked about one.

        Returns:
            The outputs, before ``label`` and ``threshold`` apply.
        """
        if self._fitted is not None:
            return self._estimated(inputs, self._fitted)
        unanswered: dict[Any, str] = {}
        table = self._stored(inputs) if self.columns else self._table(self._call, inputs, unanswered)
        if not unanswered:
            return self._read(table, y, isinstance(inputs, pd.DataFrame), are_scores)
        answers = self._read(table, y, False, are_scores) if len(table) else self._blank()
        is_answered = np.array([each not in unanswered for each in inputs])
        commonest = (f"{reply[:100]!r} ({n:,})" for reply, n in Counter(unanswered.values()).most_common(3))
        note = f"Texts without a usable answer: {len(unanswered):,}, such as {', '.join(commonest)}."
        answers = answers.take(np.where(is_answered, is_answered.cumsum() - 1, -1))
        return replace(answers, notes=[*answers.notes, note])

    def _blank(self) -> Answers:
        """One row in the form that answers would take, had there been any."""
        if self.classes is None:
            return Answers((), np.zeros((1, 0)), np.full(1, -1), "labels", is_open=True)
        return Answers(self.classes, np.eye(1, len(self.classes)), np.full(1, -1), "probabilities")

    def _read(self, table: pd.DataFrame, y: Levels | None, in_table: bool, are_scores: bool) -> Answers:
        are_scores = (
            are_scores and (self.classes, self.label) == (None, None) and table.dtypes.iloc[0].kind in "iuf"
        )
        is_labels = table.shape[1] == 1 and not are_scores and self._are_labels(table, y, in_table)
        source = str(self.columns[0]) if self.columns else self.name
        answers = (from_labels if is_labels else from_scores)(table, self.classes, source)
        if not self.columns and answers.decisions[row := answers.decisions.argmin()] < 0:
            raise CfinvError(f"{self.name} returned {table.iloc[row, 0]!r} for row {row}, which is no label")
        return answers

    def _estimated(self, inputs: Any, fitted: pd.Index) -> Answers:
        """A tuned threshold makes a model decide otherwise than its probabilities, so both are asked for."""
        decisions = fitted.get_indexer(self._table(self.source.predict, inputs).iloc[:, 0])
        if not hasattr(self.source, "predict_proba"):
            return Answers(self.classes or (), np.eye(len(fitted))[decisions], decisions, "labels")
        table = self._table(self.source.predict_proba, inputs)
        return replace(from_scores(table, self.classes, self.name), decisions=decisions)

    def _call(self, inputs: Any) -> Any:
        if not isinstance(self.source, Mapping):
            return (self.source.predict if self.is_estimator else self.source)(inputs)
        if absent := [each for each in inputs if each not in self.source]:
            raise CfinvError(f"the mapping has no answer for {absent[0]!r:.60}")
        return [self.source[each] for each in inputs]

    def _stored(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame[[columns.find(frame.columns, name, frame.attrs.get("file")) for name in self.columns]]
        filled = table.iloc[:, 0].dropna()
        holds_lists = table.shape[1] == 1 and len(filled) and not np.isscalar(filled.iloc[0])
        return as_table(table.iloc[:, 0], f"column {self.columns[0]!r}") if holds_lists else table

    def _table(
        self, call: Callable[[Any], Any], inputs: Any, unanswered: dict[Any, str] | None = None
    ) -> pd.DataFrame:
        """A row for each input, but for those whose replies are put in ``unanswered``."""
        if isinstance(inputs, pd.DataFrame):
            table = self._in_order(call, self._features(inputs) if self.is_estimator else inputs, None)
        else:
            table = self._batched(call, inputs, unanswered)
        if (wrong := (table.isna() | table.isin([np.inf, -np.inf])).any(axis=1)).any():
            raise CfinvError(
                f"{self.name} returned NaN, None or infinity, which is not a probability or a label, for "
                f"{wrong.sum():,} of {len(wrong):,} rows; the first is row {wrong.argmax()}"
            )
        return table

    def _batched(
        self, call: Callable[[Any], Any], inputs: Sequence[Any], unanswered: dict[Any, str] | None
    ) -> pd.DataFrame:
        distinct = sorted(dict.fromkeys(inputs), key=lambda each: len(str(each)))
        parts = []
        starts = range(0, len(distinct), self.rows_per_call)
        for start in progress(starts, "scoring", unit="batch", disable=len(starts) == 1):
            part = self._in_order(call, distinct[start : start + self.rows_per_call], unanswered)
            parts += [part] * bool(len(part))
            if parts and list(parts[-1].columns) != list(parts[0].columns):
                raise CfinvError(f"{self.name} gave other outputs for one batch than for another")
        answered = (each for each in distinct if each not in (unanswered or ()))
        row_of = {each: row for row, each in enumerate(answered)}
        rows = [row_of[each] for each in inputs if each in row_of]
        return pd.concat(parts).iloc[rows].reset_index(drop=True) if parts else pd.DataFrame()

    def _in_order(
        self, call: Callable[[Any], Any], inputs: Any, unanswered: dict[Any, str] | None
    ) -> pd.DataFrame:
        """One call's answers in the order of its inputs, which a pandas index may say that they are not."""
        is_table = isinstance(inputs, pd.DataFrame)
        handed = inputs.copy(deep=False) if is_table else inputs.copy()
        given = call(handed)
        if unanswered is not None and isinstance(given, list | tuple) and len(given) == len(handed):
            pairs = zip(handed, given, strict=True)
            unanswered |= {each: str(said.reply) for each, said in pairs if isinstance(said, NoAnswer)}
            given = [said for said in given if not isinstance(said, NoAnswer)]
            inputs, handed = ([each for each in rows if each not in unanswered] for rows in (inputs, handed))
        table = as_table(given, self.name)
        if len(table) != len(inputs):
            raise CfinvError(
                f"{self.name} must return one answer for each of {len(inputs):,} rows, not {len(table):,}"
            )
        counted = pd.RangeIndex(len(inputs))
        wanted, now = (
            rows.index if is_table else pd.Index(rows, tupleize_cols=False) for rows in (inputs, handed)
        )
        index = given.index if hasattr(given, "iloc") else counted
        is_counted, order = index.equals(counted), _positions(index, wanted)
        if hasattr(given, "iloc") and order is not None and (index.equals(wanted) or not is_counted):
            return table.iloc[order]
        # Otherwise they are by position, unless the function has sorted its input or its output.
        is_sorted = not now.equals(wanted) and _positions(now, wanted) is not None
        if not is_sorted and hasattr(given, "iloc") and order is not None:
            again = as_table(call(inputs.sort_index()), self.name).iloc[order].to_numpy()
            is_sorted = not (
                np.allclose(again, table, atol=1e-4)
                if again.dtype.kind == "f"
                else np.array_equal(again, table)
            )
        if not is_sorted and (is_counted or not (is_table or _positions(index, counted) is not None)):
            return table
        raise CfinvError(
            f"{self.name} reorders its input or the index of its answers, which leaves their rows in doubt; "
            "return an array, in the order in which the inputs came"
        )

    def _features(self, frame: pd.DataFrame) -> pd.DataFrame:
        if "file" in frame.attrs or not hasattr(self.source, "feature_names_in_"):
            raise CfinvError(
                f"{self.name} must have been fitted on a DataFrame, and be given one with the same types; "
                "otherwise pass a function such as lambda table: model.predict_proba(table[names])"
            )
        return frame[[columns.find(frame.columns, name) for name in self.source.feature_names_in_]]

    def _are_labels(self, table: pd.DataFrame, y: Levels | None, in_table: bool) -> bool:
        cells = table.iloc[:, 0]
        if not in_table and cells.dtype.kind != "f":
            return True
        try:
            numbers = columns.numbers(table, cells.name, missing=np.nan)
        except CfinvError:
            if cells.dropna().astype(str).str.fullmatch(_NUMERAL).mean() > 0.5:
                raise
            return True
        seen = np.unique(numbers[~np.isnan(numbers)])
        expected = Levels.of(self.classes) if self.classes else y
        if expected is None or (seen % 1).any() or len(seen) > 2 * len(expected.names):
            return False
        matched = [expected.find(number) is not None for number in seen]
        return all(matched) or (in_table and len(expected.names) > 2 and any(matched))

    def is_scorer(self, outputs: Answers) -> bool:
        """Whether the outputs can only be read as a score: one number a row, which is no probability.

        Args:
            outputs: What ``outputs`` returned.

        Returns:
            False wherever ``labels``, ``label`` or ``threshold`` asks for a decision.
        """
        asks = (self.labels, self.label, self.threshold) != (None, None, None)
        return outputs.kind == "scores" and outputs.is_single and not asks

    def scored(self, outputs: Answers) -> tuple[np.ndarray, str]:
        """One number for each row: its score, the probability of a label, or the mean of numbered labels.

        Args:
            outputs: What ``outputs`` returned.

        Returns:
            The numbers, with NaN where there is no answer, and what they are.
        """
        is_answered = outputs.decisions >= 0
        if not is_answered.any():
            return np.full(len(is_answered), np.nan), "the score"
        if self.threshold is not None:
            decided = self.decided(outputs, False)
            return np.where(is_answered, decided.decisions, np.nan), f"the share of {decided.classes[1]!r}"
        if self.label is None and outputs.is_single and outputs.kind != "labels":
            return outputs.scores[:, -1], "the score"
        signs, numbers = truths(outputs.classes), Levels.of(outputs.classes).numbers
        are_numbered = outputs.sum_to_one and (outputs.is_named or outputs.kind == "labels")
        if self.label is None and signs is None and numbers is not None and are_numbered:
            return outputs.scores @ np.array(numbers, dtype=float), "the rating"
        if self.label is None and signs is None:
            raise CfinvError(
                f"{self.name} gives no single score; choose the label to measure with {option('label')} "
                f"from: {listed(outputs.classes, 40)}"
            )
        yes = outputs.classes[signs.index(1)] if signs and 1 in signs else "yes"
        one = outputs.about(yes if self.label is None else self.label)
        measure = {"labels": "share", "probabilities": "probability", "scores": "score"}[outputs.kind]
        return np.where(is_answered, one.scores[:, 1], np.nan), f"the {measure} of {one.classes[1]!r}"

    def decided(self, answers: Answers, any_scale: bool = False) -> Answers:
        """The answers to the question that ``label`` and ``threshold`` put.

        Args:
            answers: What ``outputs`` returned.
            any_scale: Accept scores that are not probabilities.

        Returns:
            The answers with their decisions.
        """
        if answers.kind == "scores" and not any_scale and (self.threshold or not self.competes):
            given = answers.scores[:, answers.is_single :]
            farthest = given.flat[np.nanargmax(abs(given - 0.5))]
            raise CfinvError(f"{self.name} returned {farthest:.4g}, not a probability; take a softmax")
        if answers.kind == "labels" and answers.classes and self.threshold not in (None, 0.5):
            raise CfinvError(f"a threshold needs every label's probability, which {self.name} does not give")
        is_independent = answers.kind == "probabilities" and (
            self.competes is False or not answers.sum_to_one
        )
        if self.label is not None:
            answers = answers.about(self.label)
        elif is_independent and not (
            answers.is_single or self.competes or (any_scale and self.competes is None)
        ):
            raise CfinvError(
                f"{self.name}'s outputs need not sum to 1; choose one with {option('label')} from: "
                f"{listed(answers.classes, 40)}"
            )
        elif self.threshold is None:
            return answers
        elif len(answers.classes) > 2:
            raise CfinvError(f"a threshold needs {option('label')}, from: {listed(answers.classes, 40)}")
        return answers.at(self.threshold or 0.5) if self.threshold or is_independent else answers


def _positions(index: pd.Index, wanted: pd.Index) -> np.ndarray | None:
    """Where each of ``wanted`` is in ``index``, if the two hold the same rows."""
    if index.equals(wanted):
        return np.arange(len(index))
    order = index.get_indexer(wanted) if index.is_unique and wanted.is_unique else None
    return order if order is not None and order.min() >= 0 else None
