"""The columns of a data file that ``cfinv stress`` and ``cfinv features`` work on."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError
from cfinv.io.tables import read_table
from textexp.backends.tokens import Text


@dataclass(frozen=True)
class Rows:
    texts: list[Text]
    counterfactuals: list[Text] | None
    y: list[str] | None
    counterfactual_y: list[str] | None
    groups: list[str] | None


def read_rows(
    path: Path,
    text: str,
    text_pair: str | None,
    counterfactual: str | None,
    counterfactual_pair: str | None,
    y: str | None,
    counterfactual_y: str | None,
    group: str | None = None,
    skip_empty: bool = False,
) -> Rows:
    """The named columns. Where only one text of a pair has a counterfactual, the other stays as it is."""
    if counterfactual_pair is not None and text_pair is None:
        raise CfinvError("--counterfactual-pair is the counterfactual of --text-pair, which is not given")
    names = [name for name in (text, text_pair, counterfactual, counterfactual_pair) if name is not None]
    labels = [name for name in (y, counterfactual_y, group) if name is not None]
    frame = read_table(path, list(dict.fromkeys(names + labels)))
    for name in names:
        empty = pd.Series(columns.texts(frame, name, missing=""), index=frame.index) == ""
        if empty.any() and not skip_empty:
            raise columns.cell_error(
                frame, name, empty, "a text is needed; --skip-empty leaves such rows out"
            )
        frame = frame[~empty]

    def texts(first: str, second: str | None) -> list[Text]:
        own = columns.texts(frame, first)
        return [*own] if second is None else [*zip(own, columns.texts(frame, second), strict=True)]

    def levels(name: str | None) -> list[str] | None:
        if name is None:
            return None
        found = columns.levels(frame, name)
        return [found.names[code] for code in found.codes]

    edited = (
        texts(counterfactual or text, counterfactual_pair or text_pair)
        if counterfactual or counterfactual_pair
        else None
    )
    return Rows(texts(text, text_pair), edited, levels(y), levels(counterfactual_y), levels(group))


def read_swaps(path: Path | None, written: list[str]) -> dict[str, str]:
    """Swaps from a table with the columns word and replacement, and from options written as OLD=NEW."""
    pairs: list[tuple[str, str]] = []
    if path is not None:
        frame = read_table(path, ["word", "replacement"])
        pairs += zip(
            columns.texts(frame, "word"), columns.texts(frame, "replacement", missing=""), strict=True
        )
    for swap in written:
        word, equals, replacement = swap.partition("=")
        if not equals:
            raise CfinvError(f"--swap {swap!r} is not of the form OLD=NEW")
        pairs.append((word.strip(), replacement.strip()))
    swaps: dict[str, str] = {}
    for word, replacement in pairs:
        if swaps.setdefault(word, replacement) != replacement:
            raise CfinvError(f"the swap list gives {word!r} two replacements")
    return swaps
