"""What an edit has at hand while it works on one text."""

from functools import cached_property
from random import Random

import regex


class Editor:
    """One text's random draws, and the record of its doubtful words."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._doubtful: dict[int, str] = {}

    @cached_property
    def random(self) -> Random:
        return Random(self._seed)

    @property
    def left_alone(self) -> tuple[str, ...]:
        return tuple(word for _, word in sorted(self._doubtful.items()))

    def leave(self, word: regex.Match[str]) -> str | None:
        """Counts ``word`` as doubtful, and returns the choice that keeps it."""
        self._doubtful[word.start()] = word[0]
        return None
