"""One interface to whatever labels texts: a Hugging Face model, or any function."""

import os
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cfinv.errors import CfinvError, unknown
from cfinv.levels import fold
from cfinv.progress import progress
from textexp.backends.tokens import Text

if TYPE_CHECKING:
    from textexp.backends.models import TextModel

_TEXTS_PER_CALL = 256
_ROUNDING = 0.02  # how far from 1 the sum of half-precision or rounded probabilities may be
_UNNAMED = re.compile(r"(?:label_)?\d+")
_OPPOSITE = re.compile(r"no[nt][-_ ]?(.+)")
_BINARY = {"0": 0, "no": 0, "false": 0, "1": 1, "yes": 1, "true": 1}


class Classifier:
    """A hub name, a folder, a ``transformers`` pipeline, or a function of a list of texts.

    The function returns a row of probabilities for each text, one probability (that of label 1), or a label.
    ``labels`` names the outputs in order. With ``label`` the question becomes "is it this label?", answered
    by the largest probability or, for a multi-label head or a given ``threshold``, by p >= threshold (0.5).
    """

    def __init__(
        self,
        source: Any,
        *,
        labels: Sequence[str] | None = None,
        label: str | int | None = None,
        threshold: float | None = None,
        max_length: int | None = None,
        device: str | None = None,
    ) -> None:
        if threshold is not None and not 0 < threshold < 1:
            raise CfinvError(f"the threshold must lie between 0 and 1, got {threshold}")
        self.label, self.threshold, self.device = label, threshold, device
        self.model = _text_model(source, max_length, device)
        self._function: Callable[[list[Text]], Any] = source
        self._names_are_fixed = labels is not None
        self._outputs = [str(name) for name in (labels if labels is not None else ())]
        self._predictions: dict[Text, str] = {}
        self.multi_label = False
        self.ordered = True  # unless a function answers with names, which are known only as they appear
        self.name = getattr(source, "__name__", type(source).__name__)
        if self.model is not None:
            self.name = self.model.model.name_or_path or "the model"
            self._outputs = self._outputs or list(self.model.labels)
            self._name_outputs(len(self.model.labels))
            self.multi_label = self.model.multi_label
        if len(set(map(fold, self._outputs))) < len(self._outputs):
            raise CfinvError(f"the labels {', '.join(self._outputs)} are not distinct")

    @property
    def labels(self) -> tuple[str, ...]:
        """The labels that can be predicted. Those of a function are known once it has run."""
        column = self._column()
        if column is None or (len(self._outputs) == 2 and not self.multi_label):
            return tuple(self._outputs)
        return f"not {self._outputs[column]}", self._outputs[column]

    @property
    def chosen(self) -> str | None:
        """The label that was asked about, in the classifier's own spelling."""
        column = self._column()
        return None if self.label is None or column is None else self._outputs[column]

    def score(self, texts: Sequence[Text]) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each of ``labels``, and the index of the predicted one."""
        if self.model is not None:
            self._column()  # a wrong label is refused before the long part
        probabilities = self._call(texts) if self.model is None else self.model.probabilities(texts)
        column = self._column()
        if column is None:
            return probabilities, probabilities.argmax(1)
        own = probabilities[:, column]
        by_threshold = self.multi_label or self.threshold is not None
        holds = own >= (self.threshold or 0.5) if by_threshold else probabilities.argmax(1) == column
        if self.labels[0] == self._outputs[column]:
            return np.stack([own, 1 - own], axis=1), (~holds).astype(int)
        return np.stack([1 - own, own], axis=1), holds.astype(int)

    def predict(self, texts: Sequence[Text]) -> np.ndarray:
        """The name of each text's label. No text is scored twice, even across calls."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._predictions]:
            predicted = self.score(new)[1]
            self._predictions.update(zip(new, np.array(self.labels, dtype=object)[predicted], strict=True))
        return np.array([self._predictions[text] for text in texts], dtype=object)

    def cut_off(self, texts: Sequence[Text], edited: Sequence[Text]) -> np.ndarray:
        """Whether each edit lies wholly past the truncation. A function's own truncation cannot be seen."""
        hidden = np.zeros(len(texts), dtype=bool)
        if self.model is None:
            return hidden
        # A text has no more tokens than bytes, so most need no look.
        room = self.model.max_length - 8
        long = [
            row
            for row, text in enumerate(texts)
            if len("".join(text if isinstance(text, tuple) else [text]).encode()) > room
        ]
        if long:
            tokens = self.model.tokenize([side[row] for side in (texts, edited) for row in long])
            (before, after), (length, _) = np.split(tokens.starts, 2), np.split(tokens.lengths, 2)
            for row in np.array(long)[(before == after) & (length >= self.model.max_length)]:
                first, second = self.model.tokenizer([texts[row], edited[row]], verbose=False)["input_ids"]
                hidden[row] = first != second  # if equal, the tokenizer ignores the edit, which is invariance
        return hidden

    def meanings(self, names: Sequence[str], ordered: bool = False) -> dict[str, set[str]]:
        """Which of ``labels`` count as each of another source's label ``names``.

        Names match in any case, and "non-entailment" is every label but entailment. Position is used only
        between two labels and two, where one side has no names; ``ordered`` says that ``names`` has an order.
        """
        own = {fold(label): label for label in self.labels}
        rest = [label for key, label in own.items() if (not_ := _OPPOSITE.fullmatch(key)) and not_[1] in own]
        meant = {}
        for name, key in zip(names, map(fold, names), strict=True):
            opposite = _OPPOSITE.fullmatch(key)
            if same := own.get(key) or own.get(f"label_{key}"):
                meant[name] = {same}
            elif opposite and opposite[1] in own:
                meant[name] = set(self.labels) - {own[opposite[1]]}
        if len(meant) < len(names) and len(own) == 2:
            if self.ordered and all(fold(name) in _BINARY for name in names):
                return {name: {self.labels[_BINARY[fold(name)]]} for name in names}
            unnamed = any(all(_UNNAMED.fullmatch(fold(name)) for name in side) for side in (names, own))
            if self.ordered and ordered and unnamed and len(names) == 2:
                return {name: {label} for name, label in zip(names, self.labels, strict=True)}
            if rest and set(self.labels) - set(rest) in meant.values():
                return {name: meant.get(name, set(rest)) for name in names}
        if not self.ordered and set(self.labels) <= set().union(*meant.values()):  # it may have more labels
            return {name: meant.get(name, {name}) for name in names}
        if missing := [name for name in names if name not in meant]:
            raise CfinvError(
                f"the label {missing[0]!r} is none of {self.name}'s ({', '.join(self.labels)}); "
                "name its outputs in order with --labels, or in Python with Classifier(labels=)"
            )
        return meant

    def _column(self) -> int | None:
        """The output that is asked about, or None if the question is which label is likeliest."""
        outputs = self._outputs
        if self.label is not None:
            names = [fold(name) for name in outputs]
            if fold(self.label) in names:
                return names.index(fold(self.label))
            if str(self.label).isdecimal() and int(self.label) < len(outputs):
                return int(self.label)
            raise unknown("label", self.label, outputs)
        if len(outputs) == 1 and self.multi_label:
            return 0
        if self.multi_label:
            raise CfinvError(
                f"{self.name}'s outputs need not sum to 1; choose one with --label: {', '.join(outputs[:40])}"
            )
        if self.threshold is not None and len(outputs) > 2:
            raise CfinvError(f"a threshold needs a label; choose one with --label: {', '.join(outputs[:40])}")
        return None if self.threshold is None else 1

    def _name_outputs(self, count: int) -> None:
        self._outputs = self._outputs or [str(column) for column in range(count)]
        if len(self._outputs) != count:
            raise CfinvError(f"{self.name} has {count} outputs, not {len(self._outputs)}: {self._outputs}")

    def _call(self, texts: Sequence[Text]) -> np.ndarray:
        """The function's answers as probabilities. It sees each distinct text once, in batches by length."""
        distinct = sorted(dict.fromkeys(texts), key=lambda text: len(str(text)))
        answers: list[Any] = []
        for start in progress(range(0, len(distinct), _TEXTS_PER_CALL), "scoring", unit="batch"):
            batch = distinct[start : start + _TEXTS_PER_CALL]
            answer = self._function(batch)
            answer = answer.to_numpy() if hasattr(answer, "to_numpy") else answer
            answer = answer.tolist() if hasattr(answer, "tolist") else answer
            if not isinstance(answer, list | tuple) or len(answer) != len(batch):
                raise CfinvError(f"{self.name} must return one answer for each of the {len(batch)} texts")
            answers += answer
        are_labels = all(isinstance(answer, str | int | np.integer | np.bool_) for answer in answers)
        table = self._one_hot(answers) if are_labels else self._probabilities(answers)
        row_of = {text: row for row, text in enumerate(distinct)}
        return table[[row_of[text] for text in texts]]

    def _one_hot(self, answers: list[Any]) -> np.ndarray:
        columns = {}
        self.ordered = self._names_are_fixed or not isinstance(answers[0], str)
        for answer in sorted(set(answers), key=str):
            if not isinstance(answer, str):
                self._outputs = self._outputs or ["0", "1"]
                if self._names_are_fixed and 0 <= answer < len(self._outputs):
                    columns[answer] = int(answer)
                    continue
            name = answer if isinstance(answer, str) else str(int(answer))
            if name not in self._outputs:
                if self._names_are_fixed:
                    raise unknown(f"answer of {self.name}", name, self._outputs)
                self._outputs.append(name)
            columns[answer] = self._outputs.index(name)
        return np.eye(len(self._outputs))[[columns[answer] for answer in answers]]

    def _probabilities(self, answers: list[Any]) -> np.ndarray:
        try:
            table = np.array(answers, dtype=float).reshape(len(answers), -1)
        except (TypeError, ValueError):
            raise CfinvError(
                f"{self.name} returned {answers[0]!r:.60}; return probabilities or labels"
            ) from None
        if (wrong := ~((table >= -1e-6) & (table <= 1 + 1e-6))).any():
            raise CfinvError(f"{self.name} returned {table[wrong][0]:.4g}, which is not a probability")
        if table.shape[1] == 1:
            table = np.hstack([1 - table, table])
        self._name_outputs(table.shape[1])
        self.multi_label |= bool((abs(table.sum(1) - 1) > _ROUNDING).any())
        return table


def as_classifier(model: Any, **options: Any) -> Classifier:
    """``model`` as a ``Classifier`` with those ``options`` that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    if not isinstance(model, Classifier):
        return Classifier(model, **given)
    if given:
        raise CfinvError(f"give {next(iter(given))} to the Classifier itself")
    return model


def _text_model(source: Any, max_length: int | None, device: str | None) -> "TextModel | None":
    if isinstance(source, str | os.PathLike):
        from textexp.backends.models import load_classifier

        return load_classifier(source, max_length, device)
    if device is not None:
        raise CfinvError("device applies only to a model that is given by name or folder")
    if hasattr(getattr(source, "model", None), "config") and hasattr(source, "tokenizer"):
        from textexp.backends.models import TextModel

        return TextModel(source.model, source.tokenizer, max_length or getattr(source, "max_length", None))
    if not callable(source):
        raise CfinvError(
            f"a model is a hub name, a folder, a pipeline or a function, not {type(source).__name__}"
        )
    if max_length is not None:
        raise CfinvError("max_length does not apply to a function, which cuts its own texts")
    return None
