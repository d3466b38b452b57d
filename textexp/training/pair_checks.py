"""Checks that a table's counterfactuals are edits of its texts, before a model is trained on them."""

from collections.abc import Iterator
from statistics import mean

from textexp.texts import Text, likeness
from textexp.training.task import Task

_FEWEST_COMPARED, _MOST_COMPARED = 20, 2000
_LIKENESS_RATIO = 1.2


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
        if mean(map(likeness, texts, edits)) < _LIKENESS_RATIO * mean(map(likeness, others, edits)):
            yield (
                "The counterfactuals share hardly more words with their own texts than with other rows'. "
                "If the column is out of order, the flips and the training on pairs mean nothing."
            )
