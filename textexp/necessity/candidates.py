"""Which words go with a label most strongly."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from cfinv.errors import CfinvError, option
from textexp.words import occurrences, terms

_FEWEST_TEXTS = 3


def edited_words(texts: Sequence[str], counterfactuals: Sequence[str]) -> set[str]:
    """The words that several of the pairs remove or insert."""
    pairs = zip(texts, counterfactuals, strict=True)
    edits = Counter(word for text, edited in pairs for word in {*terms(text)} ^ {*terms(edited)})
    return {word for word, count in edits.items() if count >= _FEWEST_TEXTS}


def strongest(
    texts: Sequence[str], labellings: Sequence[np.ndarray], count: int, among: set[str] | None = None
) -> list[str]:
    """Words and runs of "!" or "?", by their largest correlation with one label of any of the ``labellings``.

    The correlation is the phi coefficient, so the order is that of the chi-squared statistics.
    """
    present, vocabulary = occurrences(texts)
    totals = present.sum(0)
    varies = (
        (totals >= _FEWEST_TEXTS) & (totals < len(texts)) & (among is None or np.isin(vocabulary, [*among]))
    )
    if not varies.any():
        raise CfinvError(
            f"no word varies across {_FEWEST_TEXTS} texts or more; "
            f"name features with {option('features', '--feature')}"
        )
    members = np.array(
        [labels == label for labels in labellings for label in set(labels) if (labels != label).any()]
    )
    if not len(members):
        raise CfinvError("every text has the same label, so no word is associated with it")
    frequency, share = totals[varies] / len(texts), members.mean(1, keepdims=True)
    joint = members.astype(float) @ present[:, varies] / len(texts)
    phi = abs(joint - frequency * share) / np.sqrt(frequency * (1 - frequency) * share * (1 - share))
    return vocabulary[varies][np.argsort(-phi.max(0).round(12), kind="stable")[:count]].tolist()
