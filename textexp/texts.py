"""Texts and pairs of texts, from a user's lists or from the columns of a table."""

from collections import Counter
from collections.abc import Iterable, Sequence, Sized
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError, option, worded
from cfinv.levels import Levels, read_levels

Text = str | tuple[str, str]
_FEWEST_SHARING = 3


def table_texts(
    frame: pd.DataFrame, text: str, text_pair: str | None = None
) -> tuple[list[Text], np.ndarray]:
    """Each row's text or pair of texts, and which rows have all of it."""
    halves = [columns.texts(frame, name, missing="") for name in (text, text_pair) if name is not None]
    rows: list[Any] = halves[0] if text_pair is None else list(zip(*halves, strict=True))
    return rows, np.all([[half != "" for half in cells] for cells in halves], axis=0)


def table_counterfactuals(
    frame: pd.DataFrame, texts: list[Text], counterfactual: str | None, counterfactual_pair: str | None
) -> list[Text] | None:
    """The counterfactual of each of ``texts``. Without a column or a cell, a half stays as it is."""
    if counterfactual is None and counterfactual_pair is None:
        return None
    if counterfactual_pair is not None and isinstance(texts[0], str):
        raise CfinvError(
            f"{option('counterfactual_pair')} edits the second text, so it needs {option('text_pair')}"
        )
    first, second = (
        [""] * len(texts) if name is None else columns.texts(frame, name, missing="")
        for name in (counterfactual, counterfactual_pair)
    )
    for half, (name, edits) in enumerate([(counterfactual, first), (counterfactual_pair, second)]):
        if name is not None:
            _refuse_fillers(name, [text if isinstance(text, str) else text[half] for text in texts], edits)
    rows = zip(texts, first, second, strict=True)
    return [a or text if isinstance(text, str) else (a or text[0], b or text[1]) for text, a, b in rows]


def _refuse_fillers(column: str, texts: Sequence[str], edits: Sequence[str]) -> None:
    """Refuses a short cell, such as NA, that is the counterfactual of several texts unlike it."""
    unlike = {
        (text, edit)
        for text, edit in zip(texts, edits, strict=True)
        if 2 * len(edit) < len(text) and edit not in text and not likeness(text, edit)
    }
    for edit, count in Counter(edit for _, edit in sorted(unlike)).most_common(1):
        if count >= _FEWEST_SHARING:
            way = worded("leave those cells empty", f"pass {option('missing')} {f'{column}={edit}'!r}")
            raise CfinvError(
                f"column {column!r} gives {edit!r} as the counterfactual of {count:,} different texts, which "
                f"it does not resemble. If it means that a row has none, {way}"
            )


def likeness(first: Text, second: Text) -> float:
    """The Jaccard index of the words."""
    ours, theirs = (
        set((text if isinstance(text, str) else " ".join(text)).lower().split()) for text in (first, second)
    )
    return len(ours & theirs) / len(ours | theirs)


def checked_texts(texts: Iterable[Any], what: str = "text", like: list[Text] | None = None) -> list[Text]:
    """Texts, or pairs of texts, of which none is empty. With ``like``, one for each of those rows."""
    if isinstance(texts, str):
        raise CfinvError(f"expected a list of {what}s, got one string")
    rows = list(texts.itertuples(index=False) if isinstance(texts, pd.DataFrame) else texts)
    if not rows:
        raise CfinvError(f"there are no {what}s")
    if like is not None:
        _same_length(rows, f"{what}s", like)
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


def checked_labels(texts: Sized, **given: Any) -> Levels:
    """The labels of all the ``given`` columns, one column after the other, coded alike."""
    parts = [values if hasattr(values, "iloc") else pd.Series(_listed(values)) for values in given.values()]
    for name, part in zip(given, parts, strict=True):
        _same_length(part, f"values of {name}", texts)
    joined = pd.concat([part.astype(object) for part in parts], ignore_index=True)
    is_declared = any(part.dtype == "category" for part in parts)
    name = str(parts[0].name or next(iter(given)))
    levels = read_levels(joined.astype("category") if is_declared else joined, name, is_label=True)
    if not levels.known.all():
        column, row = divmod(int(levels.known.argmin()), len(texts))
        raise CfinvError(f"row {row} of {list(given)[column]} is empty, but a label is needed")
    return levels


def checked_clusters(texts: Sized, clusters: Iterable[Any] | None) -> np.ndarray | None:
    """The code of each row's cluster, of which there must be several."""
    if clusters is None:
        return None
    levels = checked_labels(texts, clusters=clusters)
    if len(levels.names) < 2:
        raise CfinvError(f"every row is in one cluster of {levels.column!r}, but intervals need several")
    return levels.codes


def shuffled(texts: list[Text], seed: int) -> list[int]:
    """The rows in a random order that does not depend on the order in which they came."""
    return np.random.default_rng(seed).permutation(sorted(range(len(texts)), key=texts.__getitem__)).tolist()


def shown(text: Text) -> str:
    """A text or a pair as one string."""
    return text if isinstance(text, str) else " || ".join(text)


def _listed(values: Any) -> Any:
    return values if isinstance(values, pd.Categorical) else getattr(values, "tolist", lambda: list(values))()


def _same_length(values: Sized, what: str, texts: Sized) -> None:
    if len(values) != len(texts):
        raise CfinvError(f"there are {len(values)} {what} for {len(texts)} texts")
