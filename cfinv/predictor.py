"""The one adapter for whatever gives answers: columns, a function, a lookup table or a scikit-learn model."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.answers import Answers, as_table, from_labels, from_scores
from cfinv.errors import CfinvError, listed, option
from cfinv.levels import Levels, key
from cfinv.progress import progress

_NUMERAL = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?", re.IGNORECASE)


class Predictor:
    """A black-box predictor, which is called as it is and whose outputs are checked.

    An answer is a label, one probability (that of the second class), a row of probabilities, a mapping from
    labels to probabilities, or what a ``transformers`` pipeline gives.

    Args:
        source: A function, a fitted scikit-learn model, a mapping from each input to its answer, or the names
            of columns that hold answers.
        labels: The names of its outputs, in order.
        label: Ask only whether the answer is this label. Independent outputs need it.
        threshold: The label holds from this probability up. By default the likeliest label holds, or each of
            independent outputs from 0.5.
    """

    rows_per_call = 256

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
        self.classes = self.labels
        """The names of the outputs, where they are known before any call."""
        self.competes: bool | None = None
        """Whether the highest score decides, where that is known. Otherwise their sums tell."""
        own: Any = getattr(source, "classes_", None)
        if self.is_estimator and np.ndim(own) == 1:
            self.classes = self.labels or tuple(
                key(name) if isinstance(name, float) else str(name) for name in own
            )

    def answer(self, inputs: Any, *, y: Levels | None = None, any_scale: bool = False) -> Answers:
        """The checked answers.

        Args:
            inputs: A table, which a function gets whole; or a list, of which it gets each distinct item once,
                in batches sorted by length.
            y: The true labels. They only tell whether a table's whole numbers are labels or scores.
            any_scale: Accept scores that are not probabilities.

        Returns:
            An answer for each row. Only a column may lack one.
        """
        if self.columns:
            return self._asked(self._read(self._stored(inputs), y, in_table=True), any_scale)
        call = (
            self._call
            if not self.is_estimator
            else getattr(self.source, "predict_proba", self.source.predict)
        )
        table = self._table(call, inputs)
        if (wrong := table.isna().any(axis=1) | table.isin([np.inf, -np.inf]).any(axis=1)).any():
            raise CfinvError(
                f"{self.name} returned NaN, None or infinity, which is not a probability or a label, for "
                f"{wrong.sum():,} of {len(wrong):,} rows; the first is row {wrong.argmax()}"
            )
        if not hasattr(self.source, "classes_") or not self.is_estimator:
            answers = self._read(table, y, isinstance(inputs, pd.DataFrame))
            if answers.decisions[row := answers.decisions.argmin()] < 0:
                raise CfinvError(
                    f"{self.name} returned {table.iloc[row, 0]!r} for row {row}, which is no label"
                )
            return self._asked(answers, any_scale)
        # A tuned threshold or a calibration makes a model decide otherwise than its probabilities.
        has_scores = hasattr(self.source, "predict_proba")
        decided = (self._table(self.source.predict, inputs) if has_scores else table).iloc[:, 0]
        decisions = pd.Index(self.source.classes_).get_indexer(decided)
        if not has_scores:
            table = as_table(np.eye(len(self.source.classes_))[decisions], self.name)
        answers = replace(from_scores(table, self.classes, self.name), decisions=decisions)
        return self._asked(answers if has_scores else replace(answers, kind="labels"), any_scale)

    def _call(self, inputs: Any) -> Any:
        if not isinstance(self.source, Mapping):
            return self.source(inputs)
        if absent := [each for each in inputs if each not in self.source]:
            raise CfinvError(f"the mapping has no answer for {absent[0]!r:.60}")
        return [self.source[each] for each in inputs]

    def _stored(self, frame: pd.DataFrame) -> pd.DataFrame:
        table = frame[[columns.find(frame.columns, name, frame.attrs.get("file")) for name in self.columns]]
        filled = table.iloc[:, 0].dropna()
        holds_lists = table.shape[1] == 1 and len(filled) and not np.isscalar(filled.iloc[0])
        return as_table(table.iloc[:, 0], f"column {self.columns[0]!r}") if holds_lists else table

    def _table(self, call: Callable[[Any], Any], inputs: Any) -> pd.DataFrame:
        if isinstance(inputs, pd.DataFrame):
            return self._in_order(call, self._features(inputs) if self.is_estimator else inputs)
        distinct = sorted(dict.fromkeys(inputs), key=lambda each: len(str(each)))
        parts = []
        for start in progress(range(0, len(distinct), self.rows_per_call), "scoring", unit="batch"):
            parts.append(self._in_order(call, distinct[start : start + self.rows_per_call]))
            if list(parts[-1].columns) != list(parts[0].columns):
                raise CfinvError(f"{self.name} gave other outputs for one batch than for another")
        row_of = {each: row for row, each in enumerate(distinct)}
        return pd.concat(parts).iloc[[row_of[each] for each in inputs]].reset_index(drop=True)

    def _in_order(self, call: Callable[[Any], Any], inputs: Any) -> pd.DataFrame:
        """One call's answers in the order of its inputs, which a pandas index may say that they are not."""
        given = call(inputs)
        table = as_table(given, self.name)
        if len(table) != len(inputs):
            raise CfinvError(
                f"{self.name} must return one answer for each of {len(inputs):,} rows, not {len(table):,}"
            )
        counted = pd.RangeIndex(len(inputs))
        wanted = inputs.index if isinstance(inputs, pd.DataFrame) else counted
        if not hasattr(given, "iloc") or given.index.equals(wanted):
            return table
        order = given.index.get_indexer(wanted) if given.index.is_unique else np.full(len(wanted), -1)
        is_reordered = order.min() >= 0 and wanted.is_unique
        if is_reordered and not given.index.equals(counted):
            return table.iloc[order]
        if is_reordered:  # 0, 1, 2 may be fresh positions or the table's own index, sorted
            again = as_table(call(inputs.sort_index()), self.name)
            if np.isclose(_coded(again.iloc[order], table), _coded(table, table), atol=1e-4).all():
                return table
        elif wanted is counted or given.index.equals(counted):
            return table
        raise CfinvError(
            f"the index of {self.name}'s answers is not the table's, so their rows are in doubt; "
            "return them with the table's index, or as an array in the table's order"
        )

    def _features(self, frame: pd.DataFrame) -> pd.DataFrame:
        if "file" in frame.attrs or not hasattr(self.source, "feature_names_in_"):
            raise CfinvError(
                f"{self.name} must have been fitted on a DataFrame, and be given one with the same types; "
                "otherwise pass a function such as lambda table: model.predict_proba(table[names])"
            )
        return frame[[columns.find(frame.columns, name) for name in self.source.feature_names_in_]]

    def _read(self, table: pd.DataFrame, y: Levels | None, in_table: bool) -> Answers:
        if table.shape[1] == 1 and self._are_labels(table, y, in_table):
            return from_labels(
                table.iloc[:, 0], self.classes, str(self.columns[0]) if self.columns else self.name
            )
        return from_scores(table, self.classes, self.name)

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

    def _asked(self, answers: Answers, any_scale: bool) -> Answers:
        """The answers to the question that ``label`` and ``threshold`` put."""
        if answers.kind == "scores" and not any_scale and (self.threshold or not self.competes):
            far = answers.scores.flat[np.abs(answers.scores - 0.5).argmax()]
            far = (
                answers.scores[np.abs(answers.scores[:, -1] - 0.5).argmax(), -1] if answers.is_single else far
            )
            raise CfinvError(f"{self.name} returned {far:.4g}, which is not a probability")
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


def _coded(table: pd.DataFrame, like: pd.DataFrame) -> np.ndarray:
    """Answers as numbers, with labels numbered as in ``like``."""
    if all(kind.kind in "biuf" for kind in table.dtypes):
        return table.to_numpy(float)
    return pd.Index(like.iloc[:, 0].unique()).get_indexer(table.iloc[:, 0])
