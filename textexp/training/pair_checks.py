"""Checks that a table's counterfactuals are edits of its texts, before a model is trained on them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import mean

from cfinv.errors import CfinvError, option, worded
from textexp.texts import Text
from textexp.training.task import Task

_FEWEST_SHARING = 3
_FEWEST_COMPARED, _MOST_COMPARED = 20, 2000
_LIKENESS_RATIO = 1.2


def refuse_fillers(column: str, texts: Sequence[str], edits: Sequence[str]) -> None:
    """Refuses a short cell, such as NA, that is the counterfactual of several texts unlike it."""
    unlike = {
        (text, edit)
        for text, edit in zip(texts, edits, strict=True)
        if 2 * len(edit) < len(text) and edit not in text and not _likeness(text, edit)
    }
    for edit, count in Counter(edit for _, edit in sorted(unlike)).most_common(1):
        if count >= _FEWEST_SHARING:
            way = worded("leave those cells empty", f"pass {option('missing')} {f'{column}={edit}'!r}")
            raise CfinvError(
                f"column {column!r} gives {edit!r} as the counterfactual of {count:,} different texts, which "
                f"it does not resemble. If it means that a row has none, {way}"
            )


def pair_notes(task: Task) -> Iterator[str]:
    """Which parts lack counterfactuals, and whether those given seem to belong to other rows."""
    uses = {"train": "no model is trained on them", "validation": "the choice does not use them"}
    pairs: list[tuple[Text, Text]] = []
    for part, rows in task.splits().items():
        pairs += [pair for pair in zip(rows.texts, rows.edits, strict=False) if pair[0] != pair[1]]
        if not rows.is_edited:
            yield f"No {part} row has a counterfactual, so {uses.get(part, 'flips are not measured')}."
    if len(pairs) >= _FEWEST_COMPARED:
        texts, edits = zip(*pairs[:: len(pairs) // _MOST_COMPARED + 1], strict=True)
        others = texts[len(texts) // 2 :] + texts[: len(texts) // 2]
        if mean(map(_likeness, texts, edits)) < _LIKENESS_RATIO * mean(map(_likeness, others, edits)):
            yield (
                "The counterfactuals share hardly more words with their own texts than with other rows'. "
                "If the column is out of order, the flips and the training on pairs mean nothing."
            )


def _likeness(first: Text, second: Text) -> float:
    """The Jaccard index of the words."""
    ours, theirs = (
        set((text if isinstance(text, str) else " ".join(text)).lower().split()) for text in (first, second)
    )
    return len(ours & theirs) / len(ours | theirs)
