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
from cfinv.levels import Levels, key, plain_name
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
            An answer for each row. Only a column may lack one.
        """
        if self._fitted is not None:
            return self._asked(self._estimated(inputs, self._fitted), any_scale)
        table = self._stored(inputs) if self.columns else self._table(self._call, inputs)
        is_labels = table.shape[1] == 1 and self._are_labels(table, y, isinstance(inputs, pd.DataFrame))
        source = str(self.columns[0]) if self.columns else self.name
        answers = (from_labels if is_labels else from_scores)(table, self.classes, source)
        if not self.columns and answers.decisions[row := answers.decisions.argmin()] < 0:
            raise CfinvError(f"{self.name} returned {table.iloc[row, 0]!r} for row {row}, which is no label")
        return self._asked(answers, any_scale)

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

    def _table(self, call: Callable[[Any], Any], inputs: Any) -> pd.DataFrame:
        if isinstance(inputs, pd.DataFrame):
            table = self._in_order(call, self._features(inputs) if self.is_estimator else inputs)
        else:
            table = self._batched(call, inputs)
        if (wrong := (table.isna() | table.isin([np.inf, -np.inf])).any(axis=1)).any():
            raise CfinvError(
                f"{self.name} returned NaN, None or infinity, which is not a probability or a label, for "
                f"{wrong.sum():,} of {len(wrong):,} rows; the first is row {wrong.argmax()}"
            )
        return table

    def _batched(self, call: Callable[[Any], Any], inputs: Sequence[Any]) -> pd.DataFrame:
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
        is_table = isinstance(inputs, pd.DataFrame)
        handed = inputs.copy(deep=False) if is_table else inputs.copy()
        given = call(handed)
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

    def _asked(self, answers: Answers, any_scale: bool) -> Answers:
        """The answers to the question that ``label`` and ``threshold`` put."""
        if answers.kind == "scores" and not any_scale and (self.threshold or not self.competes):
            given = answers.scores[:, answers.is_single :]
            farthest = given.flat[abs(given - 0.5).argmax()]
            raise CfinvError(f"{self.name} returned {farthest:.4g}, not a probability; take a softmax")
        if answers.kind == "labels" and self.threshold not in (None, 0.5):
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
