"""The one alignment of a predictor's classes with the labels of the data.

Names decide wherever they can. Position is assumed only between numbers and as many outputs, and never where
another matching fits the data far better.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from cfinv.answers import Answers
from cfinv.errors import CfinvError, listed, option
from cfinv.levels import Levels, key, refuse_placeholder, truths

_OPPOSITE = re.compile(r"no[nt][-_ ]?(.+)")
_SYNONYMS = {"neg": "negative", "pos": "positive", "neu": "neutral"}
_SIGNS = {"negative": "0", "-1": "0", "positive": "1"}
_STANDARD_ERRORS, _LEAST_GAIN, _SURE_GAIN = 2.5, 0.1, 0.5


@dataclass(frozen=True, eq=False)
class Alignment:
    """``accepts[label, class]`` says whether that class is a right answer for that label."""

    labels: tuple[str, ...]
    classes: tuple[str, ...]
    accepts: np.ndarray
    doubt: str = ""

    @property
    def accepted(self) -> dict[str, list[str]]:
        """The classes that count as each label."""
        names = np.array(self.classes)
        return {label: names[row].tolist() for label, row in zip(self.labels, self.accepts, strict=True)}

    def __str__(self) -> str:
        pairs = [
            f"{' or '.join(own)} for {label}"
            for label, own in self.accepted.items()
            if own not in ([], [label])
        ]
        idle = [name for name, column in zip(self.classes, self.accepts.T, strict=True) if not column.any()]
        sentences = [f"Outputs stand for labels thus: {listed(pairs)}." * bool(pairs), self.doubt]
        return " ".join(
            filter(
                None,
                [
                    *sentences,
                    f"No row has these labels, so they count as wrong: {listed(idle)}." * bool(idle),
                ],
            )
        )


def align(answers: Answers, *, y: Levels, is_ordered: bool = False) -> Alignment:
    """Which classes stand for each label. With ``is_ordered``, the names of ``y`` are a model's too."""
    by_name = _by_name(answers, y)
    is_countable = y.numbers is not None or (is_ordered and not answers.is_named)
    has_order = not (answers.is_open and answers.is_named) and len(answers.classes) == len(y.names)
    accepts = np.eye(len(y.names), dtype=bool) if by_name is None and is_countable and has_order else by_name
    if accepts is None or not accepts[0].any():
        refuse_placeholder(y)
    advice = f"name the label of each output, in order, with {option('labels')}"
    if accepts is None:
        raise CfinvError(
            f"cannot match the predictions ({listed(answers.classes)}) with the labels of {y.column!r} "
            f"({listed(y.names)}); {advice}"
        )
    is_assumed = by_name is None or not (answers.is_named or (answers.is_single and answers.kind == "labels"))
    # Models list three classes in every order, so there a name's position needs the data's support.
    rival = _rival(answers, y, accepts, at_all=by_name is None and answers.is_named and len(y.names) > 2)
    if rival is None:
        return Alignment(y.names, answers.classes, accepts)
    other = listed(
        f"{answers.classes[output]} for {label}" for label, output in zip(y.names, rival, strict=True)
    )
    if is_assumed:
        raise CfinvError(
            f"the outputs ({listed(answers.classes)}) may stand for the labels ({listed(y.names)}) by "
            f"position, but the data fit this matching as well or better: {other}; {advice}"
        )
    return Alignment(
        y.names,
        answers.classes,
        accepts,
        f"The model is wrong so often that another reading fits far better: {other}.",
    )


def best_fit(answers: Answers, *, y: Levels) -> list[int] | None:
    """An output for each label, for a head to train further: by name, or else as best fits the rows."""
    accepts = _by_name(answers, y) if answers.is_named else None
    if accepts is not None and (accepts.sum(1) == 1).all() and accepts.sum(0).max() == 1:
        return accepts.argmax(1).tolist()
    if len(answers.classes) != len(y.names):
        return None
    fit = np.zeros((len(y.names),) * 2)
    np.add.at(fit, y.codes, np.log(answers.scores.clip(1e-300)))
    return _assignment(fit).tolist()


def _assignment(fit: np.ndarray) -> np.ndarray:
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(fit, maximize=True)[1]


def _rival(answers: Answers, y: Levels, accepts: np.ndarray, at_all: bool) -> np.ndarray | None:
    """The best one-to-one matching, if it raises the mean recall of the labels that it moves by far.

    Far is 2.5 standard errors, but no less than 10 points and no more than 50. With ``at_all``, a tie is
    enough.
    """
    if not (accepts.sum(1) == 1).all() or accepts.sum(0).max() > 1:
        return None
    rows, own = y.known & (answers.decisions >= 0), accepts.argmax(1)
    counts = np.bincount(y.codes[rows] * accepts.shape[1] + answers.decisions[rows], minlength=accepts.size)
    sizes = counts.reshape(accepts.shape).sum(1)
    recall = counts.reshape(accepts.shape) / sizes.clip(1)[:, None]
    if not at_all and (recall[accepts] >= recall.max(1)).all():
        return None
    best = _assignment(recall + accepts * (-1e-9 if at_all else 1e-9))
    moved = np.flatnonzero((best != own) & (sizes > 0))
    if not len(moved):
        return None
    gain = (recall[moved, best[moved]] - recall[moved, own[moved]]).mean()
    noise = _STANDARD_ERRORS * np.sqrt((1 / sizes[moved]).sum()) / len(moved)
    return best if at_all or gain >= np.clip(noise, _LEAST_GAIN, _SURE_GAIN) else None


def _by_name(answers: Answers, y: Levels) -> np.ndarray | None:
    labels = [_SYNONYMS.get(key(name), key(name)) for name in y.names]
    signs = _signs(labels)
    if len(set(labels)) < len(labels) or len(set(map(key, answers.classes))) < len(answers.classes):
        exact = np.equal.outer(np.array(y.names), np.array(answers.classes))  # Aa beside aa
        return exact if exact.any(0).all() or exact.any(1).all() else None
    spellings = list(_spellings(answers.classes))
    for classes in spellings:
        accepts = np.array([[_means(label, own, classes) for own in classes] for label in labels])
        matched = accepts.any(1)
        if len(classes) == 2 and accepts.any(0).sum() == 1:
            rest = int(accepts[:, 0].any())
            is_rest = (answers.is_named and answers.is_single and not rest) or _denies(
                classes[rest], classes[not rest]
            )
            accepts[~matched, rest] = is_rest and not signs
        if accepts.any(1).all() or (answers.is_open and accepts.any(0).all()):
            return accepts
    if signs is None:
        return None
    if answers.is_single and answers.is_named:  # with one label asked about, 1 means that label
        return np.equal.outer(signs, [0, 1])
    for classes in spellings:
        if len(classes) == 2 and key(y.column) in classes:  # as it does the label that names the column
            return np.equal.outer(signs, [own == key(y.column) for own in classes])
        if own_signs := _signs(classes):
            return np.equal.outer(signs, own_signs)
    return None


def _means(label: str, own: str, classes: Sequence[str]) -> bool:
    """Whether the class ``own`` counts as ``label``, where "non-entailment" is every class but entailment."""
    denied = [name for name in classes if _denies(label, name)]
    return own == label if label in classes or not denied else own not in denied


def _denies(name: str, other: str) -> bool:
    return (opposite := _OPPOSITE.fullmatch(name)) is not None and opposite[1] == other


def _signs(keys: Sequence[str]) -> list[int] | None:
    """0 or 1 for each of no and yes, -1 and 1, or negative and positive."""
    signs = truths(_SIGNS.get(each, each) for each in keys)
    return signs if signs and len(set(signs)) == len(signs) else None


def _spellings(names: Sequence[str]) -> Iterator[list[str]]:
    """The labels that outputs may stand for: their names, or the "cat" of "p_cat", or the 3 of "p3"."""
    prefix, suffix = _shared_words(names), _shared_words([name[::-1] for name in names])[::-1]
    stems = [name.removeprefix(prefix).removesuffix(suffix) for name in names]
    for spelling in (names, stems, [re.sub(r"^\D*?(?=-?\d+$)", "", name) for name in stems]):
        keys = [_SYNONYMS.get(key(name), key(name)) for name in spelling]
        if len(set(keys)) == len(keys):
            yield keys


def _shared_words(names: Sequence[str]) -> str:
    """The start that all names share, up to the end of a word."""
    shared = takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))
    return re.sub(r"[^\W_]+$", "", "".join(letters[0] for letters in shared)) if len(names) > 1 else ""
