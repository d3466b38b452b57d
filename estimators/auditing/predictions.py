"""Probabilities, scores or labels, read as what to test and what was decided.

Where the decision is not evident it is left out, with the reason. A guess could give a wrong accuracy.
"""

import contextlib
import math
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError
from cfinv.levels import Levels
from estimators.kernel.contrasts import check_size

_NUMERAL = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)?%?", re.IGNORECASE)
_SIGNS = {"neg": "0", "negative": "0", "pos": "1", "positive": "1"}


@dataclass(frozen=True)
class Predictions:
    """``scores`` (n, d) is NaN where the prediction is missing. ``reading`` says how they were understood."""

    scores: np.ndarray
    reading: str
    is_labels: bool = False
    decisions: np.ndarray | None = None  # positions in ``classes``
    classes: tuple[str, ...] = ()
    truths: np.ndarray | None = None  # the code in Y of each class, or -1


def read_predictions(
    frame: pd.DataFrame, names: Sequence[str], y: Levels | None, threshold: float | None, positive: object
) -> Predictions:
    """The columns ``names``: one of scores or labels, one of lists, or one of scores for each label."""
    one_score = threshold is not None or positive is not None
    filled = columns.column(frame, names[0]).dropna()
    if len(names) == 1 and len(filled) and isinstance(filled.iloc[0], list | np.ndarray):
        frame = pd.DataFrame(filled.tolist(), filled.index).reindex(frame.index).rename(columns=str)
        names = list(frame.columns)
    if len(names) > 1:
        if one_score:
            raise CfinvError(
                "--threshold and --positive apply to one column of scores, not to one for each label"
            )
        return _per_label(frame, names, y)
    try:
        scores = columns.numbers(frame, names[0], missing=math.nan)
    except CfinvError:
        labels = columns.levels(frame, names[0], allow_missing=True)
        is_numeral = np.array([bool(_NUMERAL.fullmatch(name)) for name in labels.names] + [False])
        if one_score or is_numeral[labels.codes].mean() > 0.5:
            raise
        return _labels(labels, y)
    known = scores[~np.isnan(scores)]
    if y is not None and not one_score and (known == known.round()).all():
        labels = columns.levels(frame, names[0], allow_missing=True)
        matched = _codes(labels.names, y) >= 0
        if matched.all() or (len(y.names) > 2 and matched.any()):
            return _labels(labels, y)
    return _score(scores, y, threshold, positive)


def _labels(labels: Levels, y: Levels | None) -> Predictions:
    truths = None if y is None else _codes(labels.names, y)
    reading = "Predictions were read as labels."
    if y is not None and truths is not None and (truths < 0).any():
        strange = [name for name, truth in zip(labels.names, truths, strict=True) if truth < 0]
        if (truths < 0).all():
            raise CfinvError(f"no predicted label ({_listed(strange)}) is a label of Y ({_listed(y.names)})")
        reading += f" These are no label of Y, and count as wrong: {_listed(strange)}."
    check_size(len(labels.names), len(labels.codes))
    indicators = labels.codes[:, None] == np.arange(len(labels.names) == 2, max(len(labels.names), 1))
    scores = np.where(labels.codes[:, None] < 0, math.nan, indicators)
    return Predictions(scores, reading, True, labels.codes, labels.names, truths)


def _per_label(frame: pd.DataFrame, names: Sequence[str], y: Levels | None) -> Predictions:
    scores = np.column_stack([columns.numbers(frame, name, missing=math.nan) for name in names])
    decisions = np.nan_to_num(scores).argmax(1)
    reading = "The highest score gives the decision"
    if y is None:
        return Predictions(scores, f"{reading}.", False, decisions, tuple(names))
    for spelling in _spellings(list(map(str, names))):
        truths = _codes(spelling, y)
        if sorted(truths[truths >= 0]) == list(range(len(y.names))):
            classes = tuple(
                y.names[truth] if truth >= 0 else name for name, truth in zip(names, truths, strict=True)
            )
            pairs = _listed([f"{name} for {label}" for name, label in zip(names, classes, strict=True)])
            return Predictions(scores, f"{reading} ({pairs}).", False, decisions, classes, truths)
    raise CfinvError(
        f"cannot match the predictions ({_listed(names)}) with the labels of Y ({_listed(y.names)}); "
        "use the same names for both, or number the labels from 0 in the predictions' order"
    )


def _spellings(names: list[str]) -> list[list[str]]:
    """The labels that columns may stand for: "cat", "p_cat", "cat_score", "p3", or else their positions."""
    prefix, suffix = _shared_words(names), _shared_words([name[::-1] for name in names])[::-1]
    stems = [name.removeprefix(prefix).removesuffix(suffix) for name in names]
    return [
        names,
        stems,
        [_SIGNS.get(stem.lower(), stem) for stem in stems],
        [re.sub(r"\D", "", name) for name in names],
        [str(position) for position in range(len(names))],
    ]


def _shared_words(names: list[str]) -> str:
    """The start that all names share, up to the end of a word."""
    return re.sub(r"[^\W_]+$", "", os.path.commonprefix(names))  # noqa: RUF071 (these are no paths)


def _score(scores: np.ndarray, y: Levels | None, threshold: float | None, positive: object) -> Predictions:
    if positive is not None and y is None:
        raise CfinvError("--positive names a label of Y, so it needs --y")
    if y is not None and len(y.names) > 2:
        if threshold is not None or positive is not None:
            raise CfinvError(f"--threshold and --positive need two labels, and Y has {len(y.names):,}")
        return Predictions(
            scores[:, None],
            f"One score cannot choose among {len(y.names):,} labels, so accuracy and the gap are left out; "
            "give a column for each label.",
        )
    known = scores[~np.isnan(scores)]
    kind = "probabilities" if ((known >= 0) & (known <= 1)).all() else "scores"
    if threshold is None and kind == "scores" and not known.min() < 0 < known.max():
        return Predictions(
            scores[:, None],
            "For accuracy and the gap, say with --threshold where these scores turn positive.",
        )
    threshold = threshold if threshold is not None else 0.5 if kind == "probabilities" else 0.0
    classes, truths, unmatched = ("negative", "positive"), None, ""
    if y is not None and (code := _positive(y, positive)) is not None:
        other = 1 - code if len(y.names) == 2 else -1
        classes, truths = (y.names[other] if other >= 0 else "other", y.names[code]), np.array([other, code])
    elif y is not None:
        unmatched = f" For accuracy, say with --positive which label of Y that is ({_listed(y.names)})."
    reading = f"Predictions were read as {kind}: {threshold:g} or more predicts {classes[1]}.{unmatched}"
    return Predictions(scores[:, None], reading, False, (scores >= threshold).astype(int), classes, truths)


def _positive(y: Levels, chosen: object) -> int | None:
    """The label that high scores stand for: as chosen, 1, yes, true, the larger number, or "positive"."""
    if chosen is not None:
        return y.code(chosen)
    with contextlib.suppress(CfinvError):
        return y.positive(None, "--positive")
    evident = [columns.fold(name) for name in y.names] in (["neg", "pos"], ["negative", "positive"])
    return 1 if len(y.names) == 2 and (evident or all(map(_NUMERAL.fullmatch, y.names))) else None


def _codes(names: Sequence[str], y: Levels) -> np.ndarray:
    exact = {name: code for code, name in enumerate(y.names)}
    codes = np.array([exact.get(name, -1) for name in names], dtype=int)
    for position in np.flatnonzero(codes < 0).tolist():
        with contextlib.suppress(CfinvError):
            codes[position] = y.code(names[position])
    return codes


def _listed(names: Sequence[str]) -> str:
    return ", ".join(map(str, names[:8])) + ", ..." * (len(names) > 8)
