"""The counterfactuals that a step trains on."""

from dataclasses import replace

import numpy as np

from textexp.backends.tokens import Tokens


def joined(first: Tokens, second: Tokens) -> Tokens:
    """The rows of both, in a store that holds no others."""
    parts = [(part, positions(part)) for part in (first, second)]
    ids = np.concatenate([part.ids[at] for part, at in parts])
    types = [part.types[at] for part, at in parts if part.types is not None]
    lengths = np.concatenate([first.lengths, second.lengths])
    starts = lengths.cumsum() - lengths
    return Tokens(ids, np.concatenate(types) if types else None, starts, lengths, first.pad_id)


def with_pairs(own: Tokens, other: Tokens, keep_all: bool) -> tuple[Tokens, np.ndarray]:
    """The texts and then their counterfactuals, and the row of each text's counterfactual.

    One that equals its text is that text's own row, unless the device needs batches of one size.
    """
    differs = np.array([keep_all or a != b for a, b in zip(own.tuples(), other.tuples(), strict=True)])
    partners = np.where(differs, len(own) + differs.cumsum() - 1, np.arange(len(own)))
    return joined(own, other.take(differs)), partners


def renumbered(tokens: Tokens, numbers: np.ndarray) -> Tokens:
    return replace(tokens, ids=numbers[tokens.ids])


def positions(tokens: Tokens) -> np.ndarray:
    """Where each token of the rows is stored, row after row."""
    firsts = tokens.lengths.cumsum() - tokens.lengths
    return np.arange(tokens.lengths.sum()) + (tokens.starts - firsts).repeat(tokens.lengths)
