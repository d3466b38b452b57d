"""A prompted language model as a function from texts to labels, or to their rewrites."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cfinv.answers import NoAnswer
from cfinv.errors import CfinvError, listed, option
from cfinv.levels import TRUTHS, Levels, key
from textexp.backends.prompted.endpoint import Endpoint
from textexp.backends.prompted.prompts import Prompt
from textexp.backends.prompted.remote import RemoteModel
from textexp.backends.prompted.replies import LabelReader, Reply

_TOKENS_FOR_A_LABEL, _TOKENS_FOR_A_REWRITE = 64, 2048
_LITTLE_MASS = 0.5
_STOCK_REPLY = 3  # how many different texts must get a reply for it to be no rewrite


class PromptedLabeller:
    """The function behind ``Classifier(prompt=...)``. Its rows are one-hot where ``gave_labels``."""

    def __init__(
        self,
        source: Any,
        prompt: str | os.PathLike[str] | None,
        labels: Sequence[object] | None,
        endpoint: str | Endpoint | None,
        device: str | None,
    ) -> None:
        if prompt is None:
            raise CfinvError(f"an endpoint needs {option('prompt')}, which holds {{text}}")
        self._labels = [] if labels is None or isinstance(labels, str) else [str(each) for each in labels]
        if len(set(map(key, self._labels))) < max(len(self._labels), 2) or not all(map(key, self._labels)):
            raise CfinvError(
                f"a prompt needs {option('labels')}, two or more distinct answers to choose from"
            )
        self._prompt = Prompt(prompt)
        self.model = _language_model(source, endpoint, device)
        self._reader = LabelReader(self._labels)
        self._remarks: dict[str, str] = {}
        self.gave_labels = False

    @property
    def notes(self) -> list[str]:
        return [*self.model.notes, *self._remarks.values()]

    def __call__(self, texts: Sequence[Any], draw: int = 0) -> list[Any]:
        prompts = [self._prompt.fill(text) for text in texts]
        if isinstance(self.model, RemoteModel):
            return self._read(self.model.replies(prompts, _TOKENS_FOR_A_LABEL, logprobs=True, draw=draw))
        from scipy.special import softmax

        from textexp.backends.prompted.local import TOO_LONG

        logs = self.model.label_log_probabilities(prompts, self._labels)
        fits = ~np.isnan(logs).any(1)
        if fits.any() and (mass := np.exp(logs[fits]).sum(1).mean()) < _LITTLE_MASS:
            self._remarks["mass"] = (
                f"The model gives the labels ({listed(self._labels)}) only {mass:.1%} of its probability, so "
                "it would mostly write something else. Ask for them more plainly in the prompt."
            )
        return [softmax(row) if fit else NoAnswer(TOO_LONG) for row, fit in zip(logs, fits, strict=True)]

    def _read(self, replies: list[Reply]) -> list[Any]:
        """Probabilities count only if every answer has them: a bare label would pass for certainty."""
        found = [self._reader.read(reply) for reply in replies]
        self.gave_labels = any(code is not None and probabilities is None for code, probabilities in found)
        if self.gave_labels:
            self._remarks["form"] = "Labels were read from the replies' words, for want of log-probabilities."
        if any(reply.is_cut and code is None for reply, (code, _) in zip(replies, found, strict=True)):
            self._remarks["cut"] = (
                f"Some replies were cut off before any label; raise {option('max_tokens')}."
            )
        one_hot = np.eye(len(self._labels))
        return [
            NoAnswer(reply.text) if code is None else one_hot[code] if self.gave_labels else probabilities
            for reply, (code, probabilities) in zip(replies, found, strict=True)
        ]


class PromptedRewriter:
    """A language model as the ``rewriter`` of ``rewrite_effect``.

    A reply that is empty, cut off or lost is a ``NoAnswer``, and its row is counted apart. So is one that
    three different texts get, as a refusal would be.

    Args:
        source: A hub name, a folder, a text-generation pipeline, or the model's name at the ``endpoint``.
        prompt: A text that holds ``{text}`` and ``{level}``, or a ``Path`` to one.
        wording: What to write for each level, such as ``{0: "casual", 1: "formal"}``; by default its name.
        endpoint: The address of an OpenAI-compatible server, or an ``Endpoint``.
        device: Where to load a model that is given by name or folder.
    """

    def __init__(
        self,
        source: Any,
        prompt: str | os.PathLike[str],
        *,
        wording: Mapping[Any, str] | None = None,
        endpoint: str | Endpoint | None = None,
        device: str | None = None,
    ) -> None:
        self._prompt, self._wording = Prompt(prompt), wording
        self._prompt.fill("", level="")  # so that a wrong prompt is refused before a model is loaded
        self.model = _language_model(source, endpoint, device)
        self.__name__ = self.model.name

    @property
    def notes(self) -> list[str]:
        """What a result should say of the model's requests."""
        return [f"Rewriter: {note}" for note in self.model.notes]

    def _worded(self, level: object) -> str:
        if self._wording is None:
            if key(level) in TRUTHS:
                raise CfinvError(
                    f"the level {level} tells a language model nothing; say what each level means with "
                    f"{option('wording')}"
                )
            return str(level)
        code = Levels.of(map(str, self._wording)).find(level)
        if code is None:
            raise CfinvError(f"{option('wording')} lacks the level {level}")
        return list(self._wording.values())[code]

    def __call__(self, texts: Sequence[str], level: object) -> list[str | NoAnswer]:
        return self.rewrite(texts, [level] * len(texts))

    def rewrite(self, texts: Sequence[str], levels: Sequence[object]) -> list[str | NoAnswer]:
        """Each text at its own level.

        Args:
            texts: The texts.
            levels: The level that each is to have.

        Returns:
            The rewrites.
        """
        worded = {level: self._worded(level) for level in set(levels)}
        prompts = [
            self._prompt.fill(text, level=worded[level]) for text, level in zip(texts, levels, strict=True)
        ]
        replies = self.model.replies(prompts, _TOKENS_FOR_A_REWRITE)
        written = [reply.text[reply.start :].strip() for reply in replies]
        sources = Counter(new for _, new in set(zip(texts, written, strict=True)))
        return [
            NoAnswer("the rewrite was cut off" if reply.is_cut else reply.text)
            if reply.is_cut or reply.is_failure or not new or sources[new] >= _STOCK_REPLY
            else new
            for reply, new in zip(replies, written, strict=True)
        ]


def _language_model(source: Any, endpoint: str | Endpoint | None, device: str | None) -> Any:
    if endpoint is None:
        from textexp.backends.prompted.local import LocalModel

        return LocalModel(source, device)
    if device is not None:
        raise CfinvError(f"{option('device')} does not apply to a model at an endpoint")
    if not isinstance(source, str) or not source.strip():
        raise CfinvError(f"with {option('endpoint')}, the model is its name on that server")
    return RemoteModel(source, endpoint if isinstance(endpoint, Endpoint) else Endpoint(endpoint))
