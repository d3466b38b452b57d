"""A predictor's answers, read as what to test and what was decided.

Where the decision is not evident it is left out, with the reason. A guess could give a wrong accuracy.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from cfinv.alignment import align
from cfinv.answers import Answers
from cfinv.errors import CfinvError, listed, option
from cfinv.levels import Levels, refuse_placeholder
from cfinv.predictor import Predictor
from estimators.auditing.variables import measurement_advice


@dataclass(frozen=True)
class Predictions:
    """``reading`` says how the answers were read, and ``accepts`` which classes are right for a label."""

    answers: Answers
    reading: str
    has_decisions: bool = True
    accepts: np.ndarray | None = None

    @cached_property
    def tested(self) -> np.ndarray:
        """(rows, d): a single score, the indicator of one of two labels, or a column for each class.

        Decisions that do not follow from the scores, as under a threshold for each group, are tested too.
        """
        answers = self.answers
        is_one = answers.is_single or (answers.kind == "labels" and len(answers.classes) == 2)
        scores = answers.scores[:, -1:] if is_one else answers.scores
        chosen = answers.decisions[:, None] == np.arange(len(answers.classes))
        is_overruled = (answers.scores[chosen] < answers.scores[chosen.any(1)].max(1)).any()
        return np.hstack([scores, chosen]) if is_overruled and not is_one else scores

    def correct(self, y: Levels | None) -> np.ndarray | None:
        """Whether each row's decision is right, which means nothing where it or the label is missing."""
        if y is None or self.accepts is None or not self.has_decisions:
            return None
        return self.accepts[y.codes, self.answers.decisions]


def read_predictions(
    predictors: list[Predictor],
    frame: pd.DataFrame,
    *,
    y: Levels | None,
    threshold: float | None,
    positive: object,
    is_regression: bool,
) -> list[Predictions]:
    """Each predictor's answers on ``frame``, aligned with Y. The threshold is on the first scores' scale.

    Predictions of a continuous Y are numbers on its scale, and decide nothing without a threshold.
    """
    one_score = threshold is not None or positive is not None
    given = [_answers(each, frame, None if one_score else y, y) for each in predictors]
    scale = next((answers.kind for answers in given if answers.kind != "labels"), None)
    if threshold is not None and scale is None:
        raise CfinvError(f"{option('threshold')} applies to scores, not to labels")
    if positive is not None:
        if is_regression:
            raise CfinvError(f"{option('positive')} names a label, and a continuous Y has none")
        if y is None:
            raise CfinvError(f"{option('positive')} names a label of Y, so it needs {option('y')}")
        positive = y.names[y.code(positive)]
    numbers = f"Predictions were read as numbers; they make decisions only with {option('threshold')}."
    return [
        Predictions(answers, numbers, False)
        if is_regression and threshold is None and answers.is_single and answers.kind != "labels"
        else _read(answers, y, threshold if answers.kind == scale else None, positive)
        for answers in given
    ]


def _answers(predictor: Predictor, frame: pd.DataFrame, hint: Levels | None, y: Levels | None) -> Answers:
    is_several = len(predictor.columns) > 1
    try:
        answers = predictor.answer(frame, y=hint, any_scale=True)
    except CfinvError as error:
        raise (
            CfinvError(f"{error}; {_versions()}") if is_several and "number" in str(error) else error
        ) from None
    if is_several and predictor.labels is None and _may_be_versions(answers, y):
        raise CfinvError(
            f"the columns {listed(answers.classes)} do not look like one model's scores for each label; "
            f"{_versions()}, and if they are such scores, name the label of each with {option('labels')}"
        )
    return answers


def _read(answers: Answers, y: Levels | None, threshold: float | None, positive: Any) -> Predictions:
    if answers.kind == "labels":
        found = _aligned(answers, y, "Predictions were read as labels.")
        return found if positive is None or y is None else _label_against_rest(found, y, positive)
    if answers.is_single:
        return _one_score(answers, y, threshold, positive)
    found = _aligned(answers, y, "The highest score gives the decision.")
    if threshold is None and positive is None:
        return found
    if not answers.sum_to_one or (positive is None and len(answers.classes) > 2):
        raise CfinvError(
            f"{option('threshold')} and {option('positive')} apply to one column of scores, or to the "
            "probability of the label that is named as positive"
        )
    return _one_score(found.answers.about(positive or found.answers.classes[1]), y, threshold, None)


def _label_against_rest(found: Predictions, y: Levels, positive: str) -> Predictions:
    assert found.accepts is not None
    own = [
        name
        for name, is_it in zip(found.answers.classes, found.accepts[y.code(positive)], strict=True)
        if is_it
    ]
    if len(own) > 1 or (own and found.accepts[:, found.answers.classes.index(own[0])].sum() > 1):
        raise CfinvError(f"no one prediction stands for {positive!r} alone, so drop {option('positive')}")
    chosen = _one_score(found.answers.about(own[0] if own else positive), y, None, positive)
    return replace(chosen, reading=f"{found.reading} The positive one is {positive!r}.")


def _versions() -> str:
    return f"to compare two models, give one as the prediction and the other as {option('baseline')}"


def _may_be_versions(answers: Answers, y: Levels | None) -> bool:
    """One model's scores for rival labels sum to 1 or pull against each other, where two models' agree."""
    scores = answers.scores[answers.decisions >= 0]
    if answers.sum_to_one or len(scores) < 2:
        return False
    is_named = (
        y is not None and y.numbers is None and all(y.find(name) is not None for name in answers.classes)
    )
    return not is_named and (answers.kind == "probabilities" or bool((np.cov(scores.T) > 0).all()))


def _aligned(answers: Answers, y: Levels | None, reading: str) -> Predictions:
    """Classes that match the labels one to one take their names and order."""
    if y is None:
        return Predictions(answers, reading)
    alignment = align(answers, y=y)
    accepts = alignment.accepts
    if (accepts.sum(0) == 1).all() and (accepts.sum(1) == 1).all():
        order = np.arange(2) if answers.is_single else accepts.argmax(1)
        accepts = accepts[:, order]
        names = tuple(y.names[label] for label in accepts.argmax(0))
        decisions = np.append(order.argsort(), -1)[answers.decisions]
        answers = replace(answers, classes=names, scores=answers.scores[:, order], decisions=decisions)
    remark = alignment.doubt if answers.is_single else str(alignment)
    return Predictions(answers, f"{reading} {remark}".strip(), True, accepts)


def _one_score(answers: Answers, y: Levels | None, threshold: float | None, positive: Any) -> Predictions:
    if y is not None and positive is not None:
        other = y.names[y.names[0] == positive] if len(y.names) == 2 else f"not {positive}"
        answers = replace(answers, classes=(other, positive), is_named=True)
    elif y is not None and len(y.names) > 2 and not answers.is_named:
        refuse_placeholder(y)
        problem = f"score cannot choose among {len(y.names):,} labels"
        advice = f"give a column for each label, or name the score's own with {option('positive')}"
        advice += measurement_advice(y)
        if threshold is not None:
            raise CfinvError(f"one {problem}; {advice}")
        return Predictions(answers, f"One {problem}, so accuracy and the gap are left out; {advice}.", False)
    if threshold is not None or answers.kind == "scores":
        threshold = (
            _evident_threshold(answers.scores[answers.decisions >= 0, 1]) if threshold is None else threshold
        )
        if threshold is None:
            advice = (
                f"For accuracy and the gap, say with {option('threshold')} where these scores turn positive."
            )
            return Predictions(answers, advice, False, _ranked_labels(answers, y))
        answers = answers.at(threshold)
    try:
        found = _aligned(answers, y, "")
    except CfinvError:
        advice = f"The data leave in doubt which label of Y that is ({listed(y.names if y else ())}); "
        advice += f"for accuracy, name it with {option('positive')}."
        found = Predictions(replace(answers, classes=("low", "high")), advice)
    level = "" if threshold is None else f" from {threshold:g} up"
    meaning = f"Predictions were read as {answers.kind}, which predict {found.answers.classes[1]!r}{level}."
    return replace(found, reading=f"{meaning} {found.reading}".strip())


def _ranked_labels(answers: Answers, y: Levels | None) -> np.ndarray | None:
    """The labels that low and high scores stand for, if that is evident. The AUC needs no more."""
    scores = answers.scores[answers.decisions >= 0, 1]
    try:
        return _aligned(answers.at(float(scores.mean())), y, "").accepts
    except CfinvError:
        return None


def _evident_threshold(scores: np.ndarray) -> float | None:
    """0.5 for probabilities that stray a little, 0 for logits or margins, and None for scores of one sign."""
    least, most, negative = scores.min(), scores.max(), scores[scores < 0]
    if np.mean((scores >= 0) & (scores <= 1)) >= 0.95 and least > -0.25 and most < 1.25:
        return 0.5
    if not least < 0 < most:
        return None
    # A lone negative value among others may be a code for "no answer".
    is_spread = len(np.unique(negative)) > 1 or least == -most == -scores[scores >= 0].min()
    if is_spread and (-least >= most / 2 or (least <= -1 and most <= 20)):
        return 0.0
    raise CfinvError(
        f"the scores run from {least:.3g} to {most:.3g}, so they may be probabilities that stray or may be "
        f"logits; say where they turn positive with {option('threshold')}, such as 0.5 or 0"
    )
