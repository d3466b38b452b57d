"""Product reviews: Amazon's releases of 2014, 2018 and 2023, or any table by its column names."""

import ast
import contextlib
import html
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError, option
from cfinv.io.tables import stream_table
from cfinv.progress import progress
from textexp.corpora.sources import Paths, files, no_column
from textexp.corpora.splits import fingerprints

# In order of preference. The names with spaces are those of the Women's E-Commerce Clothing Reviews.
USUAL_COLUMNS = {
    "text": ("reviewText", "text", "Review Text"),
    "rating": ("overall", "rating"),
    "votes": ("helpful_vote", "vote", "votes", "helpful", "Positive Feedback Count"),
    "category": ("category", "categories", "Department Name"),
    "item": ("parent_asin", "asin"),
}
_ZERO = "a rating of 0"


def read_reviews(
    paths: Paths,
    *,
    text: str | None = None,
    rating: str | None = None,
    votes: str | None = None,
    category: str | None = None,
    metadata: Paths = (),
    rows: int = 1_000_000,
) -> pd.DataFrame:
    """Read a uniform sample of distinct product reviews: Amazon's releases, or any table by its column names.

    The files are streamed, and the sample is the texts with the smallest hashes, so memory grows with
    ``rows`` alone. Of equal texts the first is kept; a review without a text or a rating is skipped.
    A warning counts those left out for a rating of 0, a lone surrogate or an empty list of votes.

    Args:
        paths: Files, or folders of them.
        text: The column of texts, unless it has a usual name.
        rating: That of stars, from 1 to 5.
        votes: That of helpful votes. Absent votes are 0.
        category: That of a tag, or a list of tags.
        metadata: Amazon's files of items, whose tags then replace the reviews' own.
        rows: The most reviews to keep.

    Returns:
        The columns ``text``, ``rating``, ``votes`` and ``category``: a tuple of tags, empty if unknown.

    References:
        Ni, Li and McAuley (2019), Justifying recommendations using distantly-labeled reviews and
        fine-grained aspects.
    """
    if rows < 1:
        raise CfinvError(f"{option('rows')} must be at least 1, not {rows}")
    given = {"text": text, "rating": rating, "votes": votes, "category": category}
    named = {role: name for role, name in given.items() if name is not None}
    metadata_files = files(metadata)
    if metadata_files:
        named.pop("category", None)
    kept: list[pd.DataFrame] = []
    cutoff = np.uint64(2**64 - 1)
    for path in files(paths):
        for chunk in _reviews(path, named):
            kept.append(chunk[chunk["hash"] <= cutoff])
            if sum(map(len, kept)) > 2 * rows:
                kept = [_smallest(kept, rows)]
                cutoff = kept[0]["hash"].iloc[-1] if len(kept[0]) == rows else cutoff
    if not kept:
        raise CfinvError("no file of reviews was given")
    sample = _smallest(kept, rows)
    if metadata_files:
        tags = _item_tags(metadata_files, set(sample["item"]) - {""}, category)
        categories = [tags.get(item, ()) for item in sample["item"]]
    else:
        categories = [_tags(cell) for cell in sample["category"]]
    sample["category"] = _spelled_alike(categories)
    return sample[["text", "rating", "votes", "category"]]


def _smallest(chunks: list[pd.DataFrame], rows: int) -> pd.DataFrame:
    distinct = pd.concat(chunks, ignore_index=True).drop_duplicates("hash")
    return distinct.sort_values("hash").head(rows).reset_index(drop=True)


def _chunks(
    path: Path, roles: tuple[str, ...], named: Mapping[str, str]
) -> Iterator[tuple[pd.DataFrame, dict[str, str]]]:
    """Each chunk, and the column that holds each role there. In JSON that can differ between chunks."""
    names = {role: (named[role],) if role in named else USUAL_COLUMNS[role] for role in roles}
    optional = [name for role in roles if role not in named for name in names[role]]
    with progress(None, f"reading {path.name}", unit=" rows", unit_scale=True) as bar:
        for chunk in stream_table(path, list(named.values()), optional):
            filled = {
                role: next(
                    (name for name in options if columns.column(chunk, name).notna().any()), options[0]
                )
                for role, options in names.items()
            }
            yield chunk, filled
            bar.update(len(chunk))


def _reviews(path: Path, named: Mapping[str, str]) -> Iterator[pd.DataFrame]:
    unseen, top = ["text", "rating"], 0.0
    left_out: Counter[str] = Counter()
    for chunk, name in _chunks(path, tuple(USUAL_COLUMNS), named):
        written = columns.column(chunk, name["text"])
        is_broken = columns.has_lone_surrogate(written.tolist())
        chunk[written.name] = written.mask(is_broken)
        texts = np.array(columns.texts(chunk, name["text"], missing=""), dtype=object)
        stars, votes = columns.numbers(chunk, name["rating"], missing=np.nan), _votes(chunk, name["votes"])
        if (is_wrong := ((stars < 1) & (stars != 0)) | (stars > 5)).any():
            raise columns.cell_error(chunk, name["rating"], is_wrong, "a rating is from 1 to 5 stars")
        has = {"text": texts != "", "rating": ~np.isnan(stars)}
        unseen, top = [role for role in unseen if not has[role].any()], np.nanmax(stars, initial=top)
        flaws = {_ZERO: stars == 0, "half a character": is_broken, "an empty list of votes": np.isnan(votes)}
        left_out += Counter({flaw: int(rows.sum()) for flaw, rows in flaws.items()})
        reviews = {
            "hash": fingerprints(texts),
            "text": pd.Series(texts, dtype=object),
            "rating": stars,
            "votes": votes,
            "category": columns.column(chunk, name["category"]).to_numpy(object),
            "item": columns.texts(chunk, name["item"], missing=""),
        }
        yield pd.DataFrame(reviews)[has["text"] & (stars > 0) & ~np.isnan(votes)]
    for role in unseen:
        if role in named:
            raise CfinvError(f"{path}: the column {named[role]!r} is empty")
        raise no_column(path, role, USUAL_COLUMNS[role], next(stream_table(path)).columns)
    if left_out[_ZERO] and top < 5:
        raise CfinvError(f"{path} has ratings of 0 and none of 5, but a rating is from 1 to 5 stars")
    if left_out:
        counts = ", ".join(f"{count:,} with {flaw}" for flaw, count in left_out.items())
        warnings.warn(f"{path}: reviews left out: {counts}", stacklevel=3)


def _votes(chunk: pd.DataFrame, name: str) -> np.ndarray:
    """A count, or the first of 2014's [helpful, total]. An empty list is NaN."""
    cells = columns.column(chunk, name)
    listed = list(map(_listed, cells))
    first = [next(iter(cell), 0) if isinstance(cell, list) else cell for cell in listed]
    counts = pd.DataFrame({cells.name: first}, index=chunk.index, dtype=object)
    counts.attrs = chunk.attrs
    is_empty = [isinstance(cell, list) and not cell for cell in listed]
    return np.where(is_empty, np.nan, columns.numbers(counts, name, missing=0).clip(min=0))


def _listed(cell: Any) -> Any:
    """A list as a list, whether it comes from JSON, from Parquet, or spelled out in a CSV cell."""
    if isinstance(cell, str) and cell.startswith("["):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return ast.literal_eval(cell)
    return cell.tolist() if isinstance(cell, np.ndarray) else cell


def _tags(cell: Any) -> tuple[str, ...]:
    """The tags in a name, a list of names, or 2014's list of lists."""
    cell = _listed(cell)
    if isinstance(cell, list):
        return tuple(dict.fromkeys(tag for part in cell for tag in _tags(part)))
    tag = "" if pd.isna(cell) else " ".join(html.unescape(str(cell)).split())
    return (tag,) if tag else ()


def _spelled_alike(categories: list[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Tags that differ only in case or Unicode form take the commonest of their spellings."""
    usual: dict[str, str] = {}
    commonest_first = Counter(chain.from_iterable(categories)).most_common()
    spelling = {tag: usual.setdefault(columns.fold(tag), tag) for tag, _ in commonest_first}
    return [tuple(spelling[tag] for tag in tags) for tags in categories]


def _item_tags(paths: list[Path], items: set[str], category: str | None) -> dict[str, tuple[str, ...]]:
    """The tags of ``items`` alone, so that a catalogue of any size fits."""
    tags: dict[str, tuple[str, ...]] = {}
    for path in paths:
        for chunk, name in _chunks(path, ("item", "category"), {"category": category} if category else {}):
            keys = columns.texts(chunk, name["item"], missing="")
            for item, cell in zip(keys, columns.column(chunk, name["category"]), strict=True):
                if item in items and not tags.get(item):
                    tags[item] = _tags(cell)
    if not tags:
        raise CfinvError(
            f"{paths[0]} lists none of the reviews' items; they are matched by parent_asin, or else by asin"
        )
    return tags
