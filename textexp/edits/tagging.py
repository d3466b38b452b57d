"""Asking pretrained models about the words that rules cannot settle."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import regex

from cfinv.errors import CfinvError
from textexp.edits.editor import Cloze, PersonName, Question

if TYPE_CHECKING:
    from textexp.backends.models import TextModel
    from textexp.edits.infilling import Infiller

# Smaller models were worse: a small BERT erred twice as often on "her", and distilbert-NER misses many names.
MASKED_MODEL = "distilbert/distilbert-base-uncased"
ENTITY_MODEL = "dslim/bert-base-NER"

# Most names are plain from two words on each side, within their sentence. Only the rest need more.
_NEAR_BEFORE, _NEAR_AFTER = regex.compile(r"(?r)(?:\S+\s*){0,2}\Z"), regex.compile(r"(?:\s*\S+){0,2}")
_SENTENCE_BREAK = regex.compile(r"(?<=(?:\A|\p{Ll}{3})[.!?]+)\s+|\n|<br />")
_SURE_OF_A_PLAIN_NAME, _SURE_OF_ANOTHER = 0.95, 0.998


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
    glances = {each: _glance(each) for each in questions}
    near = _tag(glances.values())
    found = {
        each: near[glance]
        for each, glance in glances.items()
        if near[glance] >= (_SURE_OF_A_PLAIN_NAME if each.is_plain else _SURE_OF_ANOTHER)
    }
    found |= _tag(each for each in questions if each not in found)
    return [found[each] for each in questions]


def _glance(question: PersonName) -> PersonName:
    before, after = _NEAR_BEFORE.findall(question.before)[0], _NEAR_AFTER.findall(question.after)[0]
    return PersonName(_SENTENCE_BREAK.split(before)[-1], question.word, _SENTENCE_BREAK.split(after)[0])


def _tag(asked: Iterable[PersonName]) -> dict[PersonName, float]:
    """The probability of a person's tag at the word's first token."""
    import torch

    from textexp.backends.models import TextModel

    if not (questions := list(dict.fromkeys(asked))):
        return {}
    tagger = _entity_model(ENTITY_MODEL)
    body = TextModel(tagger.model.base_model, tagger.tokenizer)
    texts = [each.before + each.word + each.after for each in questions]
    encoded = tagger.tokenizer(texts)
    at = [encoded.char_to_token(row, len(each.before)) for row, each in enumerate(questions)]
    with torch.no_grad():
        tags = tagger.model.classifier(torch.from_numpy(body.vectors(texts, at))).softmax(1).numpy()
    return dict(zip(questions, tags[:, np.char.endswith(tagger.labels, "PER")].sum(1).tolist(), strict=True))
