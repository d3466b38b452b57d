"""Which features a label needs, and which a model leans on."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, unknown
from cfinv.levels import check_same_rows
from cfinv.progress import progress
from textexp.backends.classifiers import Classifier, as_classifier
from textexp.backends.prompted.cache import resumable
from textexp.edits.blanks import Deletion, FromList, Replacement
from textexp.edits.features import Definition, Editing, Feature, Part, Phrase, half
from textexp.necessity.candidates import edited_words, strongest
from textexp.necessity.effects import GivenLabels, Labeller, ModelLabels
from textexp.necessity.examination import Corpus, examine
from textexp.necessity.result import Features
from textexp.texts import checked_labels, checked_texts, shuffled

DEFAULT_INFILLER = "distilbert/distilbert-base-uncased"

_CANDIDATES = 6
_DRAWS = 3
_ROWS_LABELLED_FOR_RANKING = 1000
_ROWS_READ_FOR_RANKING = 200_000


@resumable()
def features(
    model: Any,
    texts: Iterable[Any],
    features: str | Definition | Sequence[str | Definition] | None = None,
    *,
    reference: Any = None,
    y: Iterable[Any] | None = None,
    counterfactuals: Iterable[Any] | None = None,
    counterfactual_y: Iterable[Any] | None = None,
    label: object = None,
    threshold: float | None = None,
    removal: str | Sequence[str] | None = None,
    infiller: str | None = None,
    part: Part | None = None,
    candidates: int | None = None,
    contexts: int = 100,
    draws: int | None = None,
    seed: int = 0,
) -> Features:
    """The probabilities of necessity (PN) and sufficiency (PS) of text features for a label.

    PN is the chance that removing the feature takes the label away, and PS that inserting it produces the
    label. On the model's own labels they show only what it relies on. With a ``reference`` or given pairs
    they describe the task, and the model is compared with it.

    Args:
        model: Anything that ``Classifier`` takes.
        texts: Texts, or pairs of texts.
        features: Phrases, ``Overlap()`` or ``Feature``s. By default, the words most associated with a label.
        reference: A classifier whose labels stand for the true ones.
        y: The true labels, for given pairs or for ranking words.
        counterfactuals: With ``y`` and ``counterfactual_y``, given pairs that supply the edits and labels.
        counterfactual_y: The counterfactuals' true labels.
        label: The label in question. By default, the one that each feature goes with most.
        threshold: As in ``Classifier``.
        removal: "infill" (the default), "delete", or a list of words to put in the feature's place.
        infiller: The masked language model that fills in.
        part: The text of a pair that has the words; by default the second.
        candidates: How many words to examine if none is named; by default 6.
        contexts: The most rows behind each PN and each PS.
        draws: The edits of each row; by default 3.
        seed: The seed of the rows and edits drawn.

    Returns:
        A finding for each feature.

    References:
        Joshi, Pan and He (2022), Are all spurious features in natural language alike?
    """
    check_same_rows(texts=texts, y=y, counterfactuals=counterfactuals, counterfactual_y=counterfactual_y)
    rows = checked_texts(texts)
    named = (
        [features] if isinstance(features, str | Definition) else None if features is None else list(features)
    )
    paired = counterfactuals is not None
    edits_given = paired or (named is not None and all(isinstance(each, Feature) for each in named))
    problems = {
        "given pairs need y, counterfactuals and counterfactual_y, all three": (
            paired != (counterfactual_y is not None) or (paired and y is None)
        ),
        "the labels come from a reference or from given pairs, not both": paired and reference is not None,
        "the list of features is empty": named == [],
        "y alone serves only to rank words as features, so leave it out when you name them": (
            y is not None and not paired and named
        ),
        "candidates has no effect when features are named": candidates is not None and named,
        "part applies only to pairs of texts": part is not None and isinstance(rows[0], str),
        "removal, infiller and draws have no effect, since the edits are given": (
            edits_given and any(option is not None for option in (removal, infiller, draws))
        ),
        "candidates, contexts and draws must be at least 1": (
            any(count is not None and count < 1 for count in (candidates, contexts, draws))
        ),
    }
    if problem := next((message for message, found in problems.items() if found), None):
        raise CfinvError(problem)

    part = part or "second"
    order = shuffled(rows, seed)
    replacement = _replacement(removal, infiller, model.device if isinstance(model, Classifier) else None)
    editing = Editing(replacement, [rows[row] for row in order], draws or _DRAWS, seed)
    pairs = None if counterfactuals is None else checked_texts(counterfactuals, "counterfactual", like=rows)
    corpus = Corpus(rows, order, editing, pairs)
    definitions = [
        Phrase(each, part) if isinstance(each, str) else each for each in dict.fromkeys(named or ())
    ]
    subjects = [corpus.subject(definition) for definition in definitions]
    given = None if y is None else _given_labels(rows, y, counterfactual_y)

    tested = ModelLabels(as_classifier(model, label=label, threshold=threshold))
    judge = tested if reference is None else ModelLabels(_reference(reference, tested.classifier))
    truth: Labeller = given if paired and given else judge
    if named is None:
        words = _candidates(corpus, part, given, [tested, judge], candidates or _CANDIDATES)
        subjects = [corpus.subject(Phrase(word, part)) for word in words]
    findings = [examine(each, truth, tested, contexts) for each in progress(subjects, "features")]
    asked = tested.classifier.label
    if tested.classifier.classes is None and set(tested.given.values()) == {f"not {asked}"}:
        raise CfinvError(f"{tested.classifier.name} never answered {asked!r}; is that one of its labels?")
    labellers = [tested] if judge is tested else [tested, judge]
    return Features(
        model=tested.classifier.name,
        labeller="given pairs" if paired else judge.classifier.name,
        own_labels=judge is tested and not paired,
        rows=len(rows),
        median_words=int(np.median([len(half(row, part).split()) for row in editing.corpus[:1000]])),
        ranked=named is None,
        features=tuple(findings),
        unanswered=len(tested.unanswered | judge.unanswered),
        noise_rate=max((each.noise_rate() for each in labellers), key=lambda rate: np.nan_to_num(rate.value)),
        notes=tuple(note for each in labellers for note in each.notes),
    )


def _replacement(
    removal: str | Sequence[str] | None, infiller: str | None, device: str | None
) -> Replacement:
    if removal is None or (isinstance(removal, str) and removal == "infill"):
        from textexp.edits.infilling import Infiller

        return Infiller(infiller or DEFAULT_INFILLER, device)
    if infiller is not None:
        raise CfinvError("an infiller has no effect unless the removal is by infilling")
    if not isinstance(removal, str):
        return FromList(tuple(removal))
    if removal != "delete":
        raise unknown("removal", removal, ("infill", "delete"))
    return Deletion()


def _given_labels(
    rows: Sequence[Any], y: Iterable[Any], counterfactual_y: Iterable[Any] | None
) -> GivenLabels:
    both = {"y": y} if counterfactual_y is None else {"y": y, "counterfactual_y": counterfactual_y}
    levels = checked_labels(rows, **both)
    values = np.array(levels.names, dtype=object)[levels.codes]
    return GivenLabels(levels.names, values[: len(rows)], values[len(rows) :])


def _reference(reference: Any, tested: Classifier) -> Classifier:
    judge = as_classifier(reference, device=tested.device if isinstance(reference, str) else None)
    if judge is not reference and judge.competes is False:  # it must be asked the same question
        judge.label, judge.threshold = tested.label, tested.threshold
    return judge


def _candidates(
    corpus: Corpus, part: Part, given: GivenLabels | None, judges: Sequence[ModelLabels], count: int
) -> list[str]:
    sample = corpus.order[: _ROWS_LABELLED_FOR_RANKING if given is None else _ROWS_READ_FOR_RANKING]
    rows = [corpus.texts[row] for row in sample]
    labellings = [judge.predict(rows) for judge in judges] if given is None else [given.y[sample]]
    answered = [place for place, own in enumerate(zip(*labellings, strict=True)) if None not in own]
    sample, labellings = [sample[place] for place in answered], [labels[answered] for labels in labellings]
    texts = [half(corpus.texts[row], part) for row in sample]
    pairs = corpus.counterfactuals
    among = None if pairs is None else edited_words(texts, [half(pairs[row], part) for row in sample])
    return strongest(texts, labellings, count, among)
