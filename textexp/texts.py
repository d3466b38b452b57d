"""Checks on the texts and labels that users pass."""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError
from textexp.backends.tokens import Text


def checked_texts(texts: Iterable[Any], what: str = "text", like: list[Text] | None = None) -> list[Text]:
    """Texts, or pairs of texts, of which none is empty. With ``like``, one for each of those rows."""
    if isinstance(texts, str):
        raise CfinvError(f"expected a list of {what}s, got one string")
    rows = list(texts.itertuples(index=False) if isinstance(texts, pd.DataFrame) else texts)
    if not rows:
        raise CfinvError(f"there are no {what}s")
    if like is not None:
        same_length(rows, f"{what}s", like)
    paired = isinstance((like or rows)[0], tuple | list | np.ndarray)
    checked = []
    for index, row in enumerate(rows):
        halves = tuple(row) if paired and isinstance(row, tuple | list | np.ndarray) else (row,)
        if len(halves) != 1 + paired or not all(isinstance(half, str) for half in halves):
            raise CfinvError(
                f"{what} {index} is {row!r:.60}, not a {'pair of strings' if paired else 'string'}"
            )
        if not all(half.strip() for half in halves):
            raise CfinvError(f"{what} {index} is empty")
        checked.append(halves if paired else row)
    return checked


def same_length(values: Sized, what: str, texts: Sized) -> None:
    if len(values) != len(texts):
        raise CfinvError(f"there are {len(values)} {what} for {len(texts)} texts")


def checked_labels(texts: Sized, **given: Iterable[Any]) -> columns.Levels:
    """The labels of all the ``given`` columns, one column after the other, coded alike."""
    values = []
    for name, column in given.items():
        frame = pd.DataFrame({name: list(column)})
        same_length(frame, f"values of {name}", texts)
        columns.levels(frame, name)
        values += frame[name].tolist()
    return columns.levels(pd.DataFrame({"y": values}), "y")


def shown(text: Text) -> str:
    """A text or a pair as one string."""
    return text if isinstance(text, str) else " || ".join(text)
