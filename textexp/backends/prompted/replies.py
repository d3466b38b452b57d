"""Reading a label, and its probability, from what a language model wrote."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cfinv.levels import fold

_REASONING = re.compile(r"\s*<think>.*?(</think>|\Z)", re.DOTALL)
_MARKUP = r"""[*_`"'\u201c\u201d\u2018\u2019\[\](){}<>#]"""
_EDGES = re.compile(rf"^(?:\s|{_MARKUP})+|(?:\s|[.,;:!]|{_MARKUP})+$")
# What ends a verdict, and what leads up to one. So "no idea" and "not positive" are no verdicts.
_CLOSES = (
    rf"{_MARKUP}*(?:[ \t]*(?:$|[;:!(\u2013\u2014\u3002\uff0c\uff01]|[.,](?!\d))| - |/\d+| out of \d"
    r"| (?:because|since|it|he|she|they|this|that)\b)"
)
_OPENS = re.compile(
    rf"(?:^|[:=.!\n]|\[\[|\bis|\b(?:answer|option|output|response))(?:\s|{_MARKUP})*\Z", re.IGNORECASE
)
_MOST_OF_THE_MASS, _MOST_UNCLEAR = 0.5, 0.05


@dataclass(frozen=True)
class Reply:
    """What came back for one prompt.

    Attributes:
        text: What the model wrote, or what went wrong.
        tokens: Each token that it wrote, with the log-probabilities of the likeliest in its place.
        is_cut: It ran into the limit on tokens.
        is_failure: The request failed, so the model did not write this.
    """

    text: str
    tokens: Sequence[tuple[str, Sequence[tuple[str, float]]]] = ()
    is_cut: bool = False
    is_failure: bool = False

    @property
    def start(self) -> int:
        """Where the answer starts, after any reasoning."""
        reasoning = _REASONING.match(self.text)
        return reasoning.end() if reasoning else 0


class LabelReader:
    """Finds the one label that a reply gives as its verdict."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._folded = [fold(label) for label in labels]
        longest_first = sorted(range(len(labels)), key=lambda code: -len(labels[code]))
        names = "|".join(f"(?P<label{code}>{re.escape(labels[code])})" for code in longest_first)
        self._mention = re.compile(rf"(?<![^\W_]|-)(?<!\d[.,/])(?:{names})(?={_CLOSES})", re.I | re.M)

    def read(self, reply: Reply) -> tuple[int | None, np.ndarray | None]:
        """The label's position, or None; and each label's probability, where the tokens tell."""
        if reply.is_failure:
            return None, None
        code, offset = self._verdict(reply)
        mass = self._mass(reply, offset)
        if mass is None or (
            mass.sum() <= _MOST_OF_THE_MASS or reply.start if code is None else not mass[code]
        ):
            return code, None
        return int(mass.argmax()), mass / mass.sum()

    def _verdict(self, reply: Reply) -> tuple[int | None, int]:
        start = reply.start
        text = reply.text[start:].replace("\r", " ")
        mentions = list(self._mention.finditer(text))
        verdicts = [each for each in mentions if _OPENS.search(text, max(each.start() - 40, 0), each.start())]
        if len({each.lastgroup for each in mentions}) > 1:
            return None, -1
        if not verdicts:
            return None, 0
        return int(str(verdicts[0].lastgroup).removeprefix("label")), start + verdicts[0].start()

    def _mass(self, reply: Reply, offset: int) -> np.ndarray | None:
        """The probability that each label begins at ``offset``. A token that may begin two tells nothing."""
        written = "".join(token for token, _ in reply.tokens)
        if not reply.tokens or offset < 0:
            return None
        if written.strip() == reply.text.strip():
            offset += written.find(reply.text.strip()) - reply.text.find(reply.text.strip())
        elif not written.startswith(reply.text[:offset]):
            return None
        ends = np.cumsum([len(token) for token, _ in reply.tokens])
        if (place := int(np.searchsorted(ends, offset, side="right"))) == len(ends):
            return None
        mass, unclear = np.zeros(len(self._folded)), 0.0
        for token, log_probability in reply.tokens[place][1]:
            piece = fold(_EDGES.sub("", token))
            begun = [code for code, label in enumerate(self._folded) if piece and label.startswith(piece)]
            if len(begun) == 1:
                mass[begun] += math.exp(min(log_probability, 0))
            elif begun:
                unclear += math.exp(min(log_probability, 0))
        if not mass.all() and (listed := np.exp([min(value, 0) for _, value in reply.tokens[place][1]])).size:
            unclear += min(listed.min(), 1 - listed.sum())  # the most that a label off the list can have
        return mass if mass.any() and unclear < _MOST_UNCLEAR * mass.sum() else None
