"""Asking pretrained models about the words that rules cannot settle."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from cfinv.errors import CfinvError
from textexp.edits.editor import Cloze, PersonName, Question

if TYPE_CHECKING:
    from textexp.backends.models import TextModel
    from textexp.edits.infilling import Infiller

MASKED_MODEL = "distilbert/distilbert-base-uncased"
ENTITY_MODEL = "dslim/bert-base-NER"


def answer(questions: Iterable[Question]) -> tuple[dict[Question, float], list[str]]:
    """The probability of "yes" for each question, and a note for each model that cannot be loaded."""
    distinct = list(dict.fromkeys(questions))
    answers: dict[Question, float] = {}
    notes = []
    for kind, ask in ((Cloze, _fill), (PersonName, _recognise)):
        if asked := [question for question in distinct if isinstance(question, kind)]:
            try:
                answers.update(zip(asked, ask(asked), strict=True))  # type: ignore[arg-type]
            except CfinvError as error:
                notes.append(f"Words that only a model can settle were left alone: {error}")
    return answers, notes


@cache
def _infiller(source: str) -> "Infiller":
    from textexp.edits.infilling import Infiller

    return Infiller(source, "cpu")


@cache
def _entity_model(source: str) -> "TextModel":
    from textexp.backends.models import load_encoder

    return load_encoder(source, device="cpu", auto_class="AutoModelForTokenClassification")


def _fill(questions: Sequence[Cloze]) -> list[float]:
    return _infiller(MASKED_MODEL).preferences(questions)


def _recognise(questions: Sequence[PersonName]) -> list[float]:
    """The probability of a person's tag at the word's first token."""
    import torch

    from textexp.backends.models import TextModel

    tagger = _entity_model(ENTITY_MODEL)
    body = TextModel(tagger.model.base_model, tagger.tokenizer)
    texts = [each.before + each.word + each.after for each in questions]
    encoded = tagger.tokenizer(texts)
    at = [encoded.char_to_token(row, len(each.before)) for row, each in enumerate(questions)]
    with torch.no_grad():
        tags = tagger.model.classifier(torch.from_numpy(body.vectors(texts, at))).softmax(1).numpy()
    return tags[:, np.char.endswith(tagger.labels, "PER")].sum(1).tolist()
