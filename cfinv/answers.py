"""A predictor's answers in one form, whether it gave labels, probabilities or scores."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError, LimitError, listed, option, unknown
from cfinv.levels import Levels, key, read_levels, to_numpy, truths

_ROUNDING = 0.02  # how far from 1 the sum of half-precision or rounded probabilities may be
_POSITION = re.compile(r"label_(\d+)", re.IGNORECASE)
_NUMBERED = re.compile(r"(label_|-)?\d+", re.IGNORECASE)
_MOST_ENTRIES = 10**8


@dataclass(frozen=True)
class NoAnswer:
    """What a function of texts returns, in its list, where a model's reply fits no label.

    Such a text is counted apart. NaN and None stay errors, since they more often come from a fault.

    Attributes:
        reply: What the model said, or what went wrong. Results quote the commonest.
    """

    reply: str = ""


@dataclass(frozen=True, eq=False)
class Answers:
    """What a predictor said of each row.

    Attributes:
        classes: The names of its outputs.
        scores: (rows, classes), and NaN in a row without an answer. Labels are one-hot.
        decisions: Each row's class, or -1.
        kind: What the predictor gave.
        is_named: The classes have names of their own, and not just their positions.
        is_open: The classes are only those that were answered, so there may be more.
        is_single: There is one score, that of the last class, and the first class is all else.
        is_partial: It gave the scores of its best guesses alone, so that only the labels can be used.
        notes: Spellings that were merged, and replies that fit no label.
    """

    classes: tuple[str, ...]
    scores: np.ndarray
    decisions: np.ndarray
    kind: Literal["labels", "probabilities", "scores"]
    is_named: bool = True
    is_open: bool = False
    is_single: bool = False
    notes: Sequence[str] = ()
    is_partial: bool = False

    @property
    def names(self) -> np.ndarray:
        """The name of each row's decision, or None."""
        return np.array([*self.classes, None], dtype=object)[self.decisions]

    @property
    def sum_to_one(self) -> bool:
        """Whether each row is a distribution over the classes."""
        return (
            self.kind != "scores"
            and not self.is_partial
            and not (abs(self.scores.sum(1) - 1) > _ROUNDING).any()
        )

    def take(self, rows: np.ndarray) -> "Answers":
        """The answers of ``rows``; the row -1 has none."""
        scores = np.where(rows[:, None] < 0, math.nan, self.scores[rows])
        return replace(self, scores=scores, decisions=np.where(rows < 0, -1, self.decisions[rows]))

    def at(self, threshold: float) -> "Answers":
        """A single score, deciding for its class from ``threshold`` up."""
        return replace(self, decisions=np.where(self.decisions < 0, -1, self.scores[:, -1] >= threshold))

    def about(self, label: object) -> "Answers":
        """The answers to "is it ``label``?", which may also be a position."""
        code = Levels.of(self.classes).find(label)
        if code is None and not self.is_open:
            if not (str(label).isdecimal() and int(str(label)) < len(self.classes)):
                hint = f"; name the outputs with {option('labels')}" * (not self.is_named)
                raise CfinvError(f"{unknown('label', label, self.classes)}{hint}")
            code = int(str(label))
        name = str(label) if code is None or self.is_open else self.classes[code]
        own = np.zeros(len(self.scores)) if code is None else self.scores[:, code]
        is_pair = len(self.classes) == 2 and not self.is_open and (self.sum_to_one or self.kind == "scores")
        other = self.classes[not code] if is_pair else f"not {name}"
        decisions = np.where(self.decisions < 0, -1, self.decisions == code)
        scores = np.stack([-own if self.kind == "scores" else 1 - own, own], axis=1)
        single: dict[str, Any] = {"is_named": True, "is_open": False, "is_single": True}
        return replace(self, classes=(other, name), scores=scores, decisions=decisions, **single)


def as_table(given: Any, source: str) -> pd.DataFrame:
    """Whatever a model returned as a table: one column of labels or scores, or a column for each class."""
    if isinstance(given, pd.DataFrame):
        return given.rename(columns=lambda name: f"LABEL_{name}" if isinstance(name, int) else str(name))
    if getattr(given, "ndim", 0) == 2 and given.shape[1] > 1:
        return as_table(pd.DataFrame(to_numpy(given)), source)
    rows = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(rows, list | tuple):
        raise CfinvError(f"{source} returned {given!r:.60}, but must return one answer for each row")
    if all(np.isscalar(row) or row is None or row is pd.NA for row in rows):
        return pd.DataFrame({0: pd.Series(rows, dtype=object).infer_objects()})
    rows = [_by_class(row, source) for row in rows]
    if all(isinstance(row, Mapping) and row for row in rows):
        if all(row.keys() == rows[0].keys() and len(row) > 1 for row in rows):
            table = pd.DataFrame(rows).rename(columns=str).sort_index(axis=1)
            table.attrs["by_name"] = True
            return table
        table = pd.DataFrame({0: [max(row, key=row.get) for row in rows]})
        table.attrs["is_partial"] = True
        return table
    if len({len(row) for row in rows} - {0}) != 1 or any(isinstance(row, Mapping) for row in rows):
        raise CfinvError(f"{source} returned rows of different forms; return probabilities or labels")
    table = pd.DataFrame(rows, dtype=float)
    return as_table(table, source) if table.shape[1] > 1 else table


def _by_class(row: Any, source: str) -> Any:
    """One answer as a list of scores or as {class: score}, from the forms of transformers' pipelines too."""
    row = row.tolist() if hasattr(row, "tolist") else row
    if isinstance(row, Mapping) and {"labels", "scores"} <= row.keys():
        return dict(zip(row["labels"], row["scores"], strict=True))
    ranked = row if isinstance(row, list | tuple) else [row]
    if ranked and all(isinstance(each, Mapping) and {"label", "score"} <= each.keys() for each in ranked):
        row = {each["label"]: each["score"] for each in ranked}
        if not all(map(math.isfinite, row.values())):
            raise CfinvError(f"{source} returned {row!r:.60}, which is not a probability")
    if not isinstance(row, Mapping | list | tuple) and pd.isna(row):
        return []
    values = row.values() if isinstance(row, Mapping) else row if isinstance(row, list | tuple) else [None]
    if not all(isinstance(value, Real) for value in values):
        raise CfinvError(f"{source} returned {row!r:.60}; return probabilities or labels")
    return row


def from_scores(table: pd.DataFrame, names: Sequence[str] | None, source: str) -> Answers:
    """A column of scores for each class, of which the highest decides; or a single score for two classes."""
    if names and table.attrs.get("by_name"):  # such answers have no order of their own
        if sorted(names) != list(table.columns):
            raise CfinvError(f"{source} names its answers {listed(table.columns)}, not {listed(names)}")
        table = table[list(names)]
    scores = np.column_stack([columns.numbers(table, name, missing=math.nan) for name in table.columns])
    missing = np.isnan(scores).any(1)
    scores[missing] = math.nan
    are_probabilities = not ((scores < -1e-6) | (scores > 1 + 1e-6)).any()
    own = list(map(str, table.columns))
    if is_single := len(own) == 1:
        scores, own = np.hstack([are_probabilities - scores, scores]), ["LABEL_0", "LABEL_1"]
        names = [f"not {names[0]}", names[0]] if names and len(names) == 1 else names
    if names and len(names) != len(own):
        raise CfinvError(f"{source} has {len(own)} outputs, not {len(names)}: {listed(names)}")
    is_named = not all(map(_POSITION.fullmatch, names or own))
    classes = names or [name if is_named else name.partition("_")[2] for name in own]
    decisions = np.where(missing, -1, np.nan_to_num(scores).argmax(1))
    kind: Any = "probabilities" if are_probabilities else "scores"
    answers = Answers(tuple(classes), scores, decisions, kind, is_named, is_single=is_single)
    return answers.at(0.5 * are_probabilities) if is_single else answers


def from_labels(table: pd.DataFrame, names: Sequence[str] | None, source: str) -> Answers:
    """A column of labels. With ``names``, each answer is one of them, or else a position among them."""
    cells = table.iloc[:, 0]
    is_exact = names is not None or cells.name == 0  # a model's own spellings, and not typed ones
    found = read_levels(cells.astype("category") if is_exact else cells, source, is_label=True)
    numbers = found.numbers
    if names is not None:
        classes, codes = tuple(names), _among(found, names, cells.dtype == bool)
    elif cells.dtype.kind in "biuf" and numbers is not None and set(numbers) <= {0, 1}:
        classes, codes = ("0", "1"), list(map(int, numbers))
    else:
        classes, codes = found.names, list(range(len(found.names)))
    if len(classes) * len(cells) > _MOST_ENTRIES:
        raise LimitError(f"{source} gave {len(classes):,} different labels; are they scores, or free text?")
    decisions = np.array([*codes, -1])[found.codes]
    scores = np.where(decisions[:, None] < 0, math.nan, decisions[:, None] == np.arange(len(classes)))
    is_single = len(classes) == 2 and truths(classes) == [0, 1]
    is_named = names is not None or not all(map(_NUMBERED.fullmatch, classes))
    return Answers(
        classes,
        scores,
        decisions,
        "labels",
        is_named,
        names is None,
        is_single,
        found.notes,
        "is_partial" in table.attrs,
    )


def _among(found: Levels, names: Sequence[str], are_booleans: bool) -> list[int]:
    """Numbers are positions, unless the names are numbers too, such as 1 to 5 stars, or answer yes and no."""
    declared = Levels.of(names)
    positions = list(map(str, range(len(names))))
    are_values = all(key(name).lstrip("-").isdecimal() for name in names) and sorted(names) != sorted(
        positions
    )
    by_name = truths(names) is not None if are_booleans else are_values
    codes = []
    for name in found.names:
        spelled = Levels.of(positions).find(name) if not by_name else None
        code = declared.find(name) if spelled is None or not (are_booleans or name in positions) else spelled
        if code is None:
            raise CfinvError(
                f"{found.column} answered {name!r}, which {option('labels')} lacks: {listed(names)}"
            )
        codes.append(code)
    return codes
