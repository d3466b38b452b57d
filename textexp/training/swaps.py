"""Interchangeable terms, such as identities or names: the counterfactuals they give, and results by term."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from random import Random
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, option
from cfinv.stats import flip_rate
from estimators.sweeps.metrics import Predictions
from textexp.texts import Text
from textexp.training.task import Split, Task
from textexp.words import phrase_pattern, plain_spelling, substitute

_MOST_SWAPS = 12
_SWAPS = {"train": _MOST_SWAPS, "validation": 3, "test": _MOST_SWAPS}  # validation needs only a mean


class TermSwaps:
    """A swap moves every term of a text the same number of places along the list, so two stay distinct.

    A text gets every such swap, or 12 that depend on the text alone if there are more.
    """

    def __init__(self, terms: Sequence[str]) -> None:
        given = [terms] if isinstance(terms, str) else terms
        spelled = {plain_spelling(term): term.strip() for term in given}
        if len(spelled) < 2:
            raise CfinvError(f"{option('swap_words')} needs two different terms or more, not {list(given)}")
        self.terms = [spelled[key] for key in sorted(spelled)]
        self._places = {key: place for place, key in enumerate(sorted(spelled))}
        self._pattern = phrase_pattern(self.terms)

    def first_terms(self, texts: Sequence[Text]) -> np.ndarray:
        """The place in ``terms`` of each text's first term, or -1 if it has none."""
        found = (next(filter(None, map(self._pattern.search, _halves(text))), None) for text in texts)
        return np.array([self._places.get(plain_spelling(match[0]), -1) if match else -1 for match in found])

    def blanked(self, text: Text) -> Text:
        """What a text has in common with its swaps."""
        return self._edited(text, lambda _: self.terms[0])

    def applied(self, task: Task) -> Task:
        """The task with the swaps as the counterfactuals of its three parts."""
        if (self.first_terms(task.train.texts) < 0).all():
            raise CfinvError(f"no training text has one of the terms of {option('swap_words')}")
        parts = {name: self._with_swaps(getattr(task, name), most) for name, most in _SWAPS.items()}
        return replace(task, **parts)  # type: ignore[arg-type]

    def results(self, task: Task, predictions: Predictions) -> Iterator[Mapping[str, Any]]:
        """For each term: how the test rows that name it first fare, and what it does in another's place."""
        test, before = task.test, np.exp(predictions["test"])
        after = np.exp(predictions["counterfactual"]).reshape(-1, *before.shape)
        own, steps = self.first_terms(test.texts), np.array(list(map(self._steps, test.texts))).T
        inserted = np.where(own >= 0, (own + steps) % len(self.terms), -1)
        for place, term in enumerate(self.terms):
            rows, changes = own == place, (after - before)[inserted == place]
            guesses = before[rows].argmax(-1)
            flips = flip_rate(guesses, after[:, rows].argmax(-1), "test rows with the term")
            yield {
                "term": term,
                "rows": int(rows.sum()),
                "accuracy": float(np.mean(guesses == test.y[rows])) if rows.any() else np.nan,
                "flip_rate": flips.value,
                "probability_shift": dict(
                    zip(task.labels, changes.mean(0).tolist() if len(changes) else (), strict=False)
                ),
            }

    def _steps(self, text: Text) -> list[int]:
        count = len(self.terms) - 1
        return Random(str(text)).sample(range(1, count + 1), min(count, _MOST_SWAPS))

    def _with_swaps(self, split: Split, most: int) -> Split:
        count = min(len(self.terms) - 1, most)
        rows = [
            [text] * count if first < 0 else [self._moved(text, step) for step in self._steps(text)[:count]]
            for text, first in zip(split.texts, self.first_terms(split.texts), strict=True)
        ]
        first, *further = map(list, zip(*rows, strict=True))
        return replace(split, counterfactuals=first, further_counterfactuals=further)

    def _moved(self, text: Text, step: int) -> Text:
        return self._edited(text, lambda place: self.terms[(place + step) % len(self.terms)])

    def _edited(self, text: Text, new: Any) -> Text:
        def choose(match: Any) -> str | None:
            place = self._places.get(plain_spelling(match[0]))
            return None if place is None else new(place)

        first, *second = (substitute(half, self._pattern, choose) for half in _halves(text))
        return (first, second[0]) if second else first


def _halves(text: Text) -> Sequence[str]:
    return [text] if isinstance(text, str) else text
