"""Which words go with a label most strongly."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import regex

from cfinv.errors import CfinvError
from textexp.words import WORD, fold

_EXCLAMATIONS = regex.compile(r"[!?]+")
_FEWEST_TEXTS = 3


def _words(text: str) -> set[str]:
    return {*WORD.findall(fold(text)), *_EXCLAMATIONS.findall(text)}


def edited_words(texts: Sequence[str], counterfactuals: Sequence[str]) -> set[str]:
    """The words that several of the pairs remove or insert."""
    pairs = zip(texts, counterfactuals, strict=True)
    edits = Counter(word for text, edited in pairs for word in _words(text) ^ _words(edited))
    return {word for word, count in edits.items() if count >= _FEWEST_TEXTS}


def strongest(
    texts: Sequence[str], labellings: Sequence[Sequence[object]], count: int, among: set[str] | None = None
) -> list[str]:
    """Words and runs of "!" or "?", by their largest correlation with one label of any of the ``labellings``.

    The correlation is the phi coefficient, so the order is that of the chi-squared statistics.
    """
    words = [_words(text) for text in texts]
    totals = Counter(word for own in words for word in own)
    vocabulary = sorted(word for word, total in totals.items() if _FEWEST_TEXTS <= total < len(texts))
    vocabulary = [word for word in vocabulary if among is None or word in among]
    if not vocabulary:
        raise CfinvError(f"no word varies across {_FEWEST_TEXTS} texts or more; name features with --feature")
    frequency = np.array([totals[word] for word in vocabulary]) / len(texts)
    correlations = []
    for labels in labellings:
        counts: dict[object, Counter[str]] = {label: Counter() for label in labels}
        for label, own in zip(labels, words, strict=True):
            counts[label].update(own)
        for label, size in Counter(labels).items():
            if (share := size / len(texts)) < 1:
                joint = np.array([counts[label][word] for word in vocabulary]) / len(texts)
                spread = np.sqrt(frequency * (1 - frequency) * share * (1 - share))
                correlations.append(abs(joint - frequency * share) / spread)
    if not correlations:
        raise CfinvError("every text has the same label, so no word is associated with it")
    return [vocabulary[index] for index in np.argsort(-np.max(correlations, axis=0), kind="stable")[:count]]
