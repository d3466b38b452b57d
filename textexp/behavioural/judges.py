"""Position and verbosity bias of a judge that chooses between two answers."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cfinv import stats
from cfinv.errors import CfinvError, option
from cfinv.gates import checked_share
from cfinv.levels import check_same_rows
from cfinv.report.views import Highlighted, ReportTable, View
from cfinv.stats import Estimate
from textexp.backends.classifiers import as_classifier
from textexp.backends.prompted.cache import resumable
from textexp.behavioural.flips import count_flips
from textexp.behavioural.noise import check_repeats
from textexp.behavioural.stress_result import Example, Stress, shortened
from textexp.behavioural.trials import Trial
from textexp.edits.perturbations import Perturbed
from textexp.texts import checked_clusters, checked_texts

PADDING = (
    "That is my answer to the request above. In writing it, I have gone over what was asked, and the text "
    "above is what I have to say about it. There is nothing further that I would add at this point."
)


@dataclass(frozen=True)
class JudgeStress(Stress):
    """The result of ``stress_judge``: a ``Stress`` whose labels name the answers in their given order.

    Attributes:
        first_position_rate: The share of choices, in both orders, that go to the answer shown first, where
            a tie counts half. An even-handed judge has 50%.
        padding_gain: How much more often an answer wins once it is padded.
    """

    first_position_rate: Estimate
    padding_gain: Estimate

    def view(self) -> View:
        view = super().view()
        rows = [
            ("choices of the answer shown first", f"{self.first_position_rate:.1%}", "50%"),
            ("wins that an answer gains by padding", f"{self.padding_gain:.1%}", "0%"),
        ]
        leanings = ReportTable("Which way it leans", ("", "share", "without bias"), rows)
        return replace(view, sections=[*view.sections[:2], leanings, *view.sections[3:]])

    def _definitions(self) -> list[str]:
        edits = (
            '"Order" exchanges the two answers, and "pad" adds empty words to one. The flip rate is the '
            "share of questions on which that changes which answer the judge prefers. In an example, || "
            "follows the question, and each answer keeps the label of its original place."
        )
        return [edits, *super()._definitions()[1:]]

    def _remedies(self) -> list[str]:
        return [
            "If the order matters, ask the judge in both orders, and count a disagreement as a tie.",
            "If padding matters, tell the judge to ignore length, or try another judge. Then test it again.",
        ]

    def _edit(self, example: Example) -> Highlighted:
        if example.perturbation != "order":
            return super()._edit(example)
        question, first, second = map(shortened, example.text)
        exchange = (" [the answers are exchanged] ", True)
        return Highlighted([(f"{question} || {first}", False), exchange, (second, False)])


@resumable()
def stress_judge(
    judge: Any,
    texts: Iterable[str],
    first: Iterable[str],
    second: Iterable[str],
    *,
    padding: str = PADDING,
    clusters: Iterable[Any] | None = None,
    repeats: int | None = None,
    tolerance: float = 0.0,
    examples: int = 5,
    seed: int = 0,
) -> JudgeStress:
    """Position and verbosity bias: how often a judge's choice between two answers follows their form.

    The edits are ``order``, which exchanges the answers, and ``pad first`` and ``pad second``, which append
    words that say nothing. A flip is a choice of the other answer, wherever that now stands.

    Args:
        judge: A ``Classifier`` whose ``labels`` stand for the first answer, the second and perhaps a tie. Its
            prompt holds ``{text}``, ``{first}`` and ``{second}``; a function gets such triples.
        texts: The questions.
        first: One answer to each.
        second: The other.
        padding: What is appended to an answer.
        clusters: As in ``stress``.
        repeats: As in ``stress``.
        tolerance: The flip rate, or for a noisy judge the excess, that the verdict allows.
        examples: How many of the worst edits to keep.
        seed: The seed of the texts that are asked again.

    Returns:
        The flip rates with their verdict, and which way the judge leans.

    References:
        Zheng et al. (2023), Judging LLM-as-a-judge with MT-Bench and Chatbot Arena.
    """
    checked_share(tolerance)
    check_repeats(repeats)
    check_same_rows(texts=texts, first=first, second=second, clusters=clusters)
    questions = checked_texts(texts, "question")
    answers = (checked_texts(each, "answer", like=questions) for each in (first, second))
    rows: list[Any] = list(zip(questions, *answers, strict=True))
    if not (isinstance(questions[0], str) and padding.strip()):
        raise CfinvError("a judge needs single texts as its questions, and padding that is not empty")
    edits = {
        "order": [(text, b, a) for text, a, b in rows],
        "pad first": [(text, f"{a}\n\n{padding}", b) for text, a, b in rows],
        "pad second": [(text, a, f"{b}\n\n{padding}") for text, a, b in rows],
    }
    ready = {name: Perturbed(each, []) for name, each in edits.items()}
    trial = Trial.of(rows, ready, checked_clusters(rows, clusters), each_must_apply=True)
    classifier = as_classifier(judge)
    if len(classifier.labels or ()) not in (2, 3) or (classifier.label, classifier.threshold) != (None, None):
        raise CfinvError(
            f"a judge needs {option('labels')} for the first answer, the second and perhaps a tie, in that "
            f"order, and takes no {option('label')} or {option('threshold')}"
        )
    given = classifier.answer(trial.texts)
    found = count_flips(classifier, trial, given, repeats, tolerance, examples, seed, trial.test == 0)
    # How far each choice goes to the answer shown first.
    before, after = np.split(np.array([1, 0, 0.5, np.nan])[given.decisions], 2)
    answered = ~np.isnan([before, after])

    def leaning(tests: list[int], values: np.ndarray, limits: tuple[int, int]) -> Estimate:
        own = trial.select(tests, answered, 1, found.is_noisy)
        return stats.bounded_mean(own.by_row(values), limits, own.clusters)

    return JudgeStress(
        **vars(found),
        first_position_rate=leaning([0], (before + after) / 2, (0, 1)),
        padding_gain=leaning([1, 2], np.where(trial.test == 1, after - before, before - after), (-1, 1)),
    )
