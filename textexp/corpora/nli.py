"""MultiNLI in its published forms, and the negation attribute of Sagawa et al. (2020)."""

import os
import re
import string
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cfinv import columns
from cfinv.errors import CfinvError
from cfinv.io.tables import read_table, stream_table
from cfinv.progress import progress
from textexp.corpora.sources import Paths, files, no_column
from textexp.corpora.splits import PARTS

LABELS = ("contradiction", "entailment", "neutral")  # group DRO's order
NEGATION_WORDS = frozenset({"nobody", "no", "never", "nothing"})
USUAL_COLUMNS = {
    "premise": ("sentence1", "premise", "text"),
    "hypothesis": ("sentence2", "hypothesis"),
    "label": ("gold_label", "label"),
}

_HUB_LABELS = {"0": "entailment", "1": "neutral", "2": "contradiction"}
_NO_LABEL = ("", "-", "-1")
_WITHOUT_PUNCTUATION = str.maketrans("", "", string.punctuation)
_AMOUNT = re.compile(r"(?:(?<!\w)[-.])?\d+(?:[-.,:/]\d+)*|[$€£¥%<>+=]")  # marks that change what a text says
_NOT_A_LETTER = re.compile(r"\W+")


def has_negation(hypotheses: Iterable[str]) -> NDArray[np.bool_]:
    """MultiNLI's spurious attribute: whether a hypothesis has "nobody", "no", "never" or "nothing".

    This is Sagawa et al.'s rule to the letter. Punctuation is deleted first, so "No," counts, and "not" and
    "no-one" do not.

    Args:
        hypotheses: The texts.

    Returns:
        A truth value for each.

    References:
        Sagawa, Koh, Hashimoto and Liang (2020), Distributionally robust neural networks for group shifts.
    """
    words = (text.translate(_WITHOUT_PUNCTUATION).lower().split(" ") for text in hypotheses)
    return np.array([not NEGATION_WORDS.isdisjoint(row) for row in words], dtype=bool)


def letters(sentence: str) -> str:
    """A key under which the tokenised and the plain copy of a sentence are equal."""
    return _NOT_A_LETTER.sub("", sentence.lower())


def read_nli(
    paths: Paths,
    *,
    premise: str | None = None,
    hypothesis: str | None = None,
    label: str | None = None,
    split_file: str | os.PathLike[str] | None = None,
) -> pd.DataFrame:
    """Read a corpus of natural language inference: MultiNLI in any published form, or a table like it.

    Numbered labels are in the order of the Hugging Face hub: entailment, neutral, contradiction.

    Args:
        paths: Files, or folders of them.
        premise: The column of premises, unless it has a usual name.
        hypothesis: That of hypotheses.
        label: That of labels.
        split_file: Group DRO's ``metadata_random.csv``. The files must then be MultiNLI's train, matched and
            mismatched sets, in that order.

    Returns:
        The distinct labelled pairs, as ``premise``, ``hypothesis`` and ``label`` (contradiction, entailment
        or neutral). With ``split_file``, the column ``part`` holds the published split.

    References:
        Williams, Nangia and Bowman (2018), A broad-coverage challenge corpus for sentence understanding
        through inference.
    """
    given = {"premise": premise, "hypothesis": hypothesis, "label": label}
    named = {role: name for role, name in given.items() if name is not None}
    chunks = [
        _labelled_pairs(path, chunk, named)
        for path in files(paths)
        for chunk in progress(stream_table(path), f"reading {path.name}")
    ]
    if not sum(map(len, chunks)):
        raise CfinvError("the files hold no labelled pair")
    pairs = pd.concat(chunks, ignore_index=True)
    if split_file is not None:
        pairs["part"] = _published_split(pairs, split_file)
    keys = pairs[["premise", "hypothesis"]].map(
        lambda text: " ".join([letters(text), *_AMOUNT.findall(text)])
    )
    return pairs[~keys.duplicated()].reset_index(drop=True)


def _labelled_pairs(path: Path, chunk: pd.DataFrame, named: Mapping[str, str]) -> pd.DataFrame:
    name = {}
    for role, usual in USUAL_COLUMNS.items():
        found = [named[role]] if role in named else [one for one in usual if columns.has(chunk.columns, one)]
        if not found:
            raise no_column(path, role, usual, chunk.columns)
        name[role] = found[0]
    pairs = pd.DataFrame({role: columns.texts(chunk, name[role], missing="") for role in USUAL_COLUMNS})
    pairs["label"] = pairs["label"].str.lower().str.removesuffix(".0").replace(_HUB_LABELS)
    if (is_wrong := ~pairs["label"].isin([*LABELS, *_NO_LABEL])).any():
        raise columns.cell_error(chunk, name["label"], is_wrong, f"a label is one of {', '.join(LABELS)}")
    return pairs[pairs["label"].isin(LABELS)]


def _published_split(pairs: pd.DataFrame, path: str | os.PathLike[str]) -> NDArray[np.str_]:
    """The file has one row for each labelled pair and no text, so its labels must prove the alignment."""
    table = read_table(path)
    advice = "give MultiNLI's train, matched and mismatched files, in that order"
    if len(table) != len(pairs):
        raise CfinvError(f"{path} splits {len(table):,} pairs, but the data has {len(pairs):,}; {advice}")
    if (differs := columns.numbers(table, "gold_label") != pairs["label"].map(LABELS.index)).any():
        raise columns.cell_error(table, "gold_label", differs, f"that pair has another label; {advice}")
    parts = columns.numbers(table, "split")
    if (is_wrong := ~np.isin(parts, range(len(PARTS)))).any():
        raise columns.cell_error(table, "split", is_wrong, "0 (train), 1 (validation) or 2 (test) is needed")
    return np.array(PARTS)[parts.astype(int)]
