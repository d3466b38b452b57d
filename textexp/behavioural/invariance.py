"""Invariance tests: does a prediction survive an edit that should not matter?"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from cfinv import stats
from cfinv.errors import CfinvError
from cfinv.gates import checked_share
from cfinv.levels import check_same_rows
from textexp.backends.classifiers import Classifier, as_classifier
from textexp.behavioural.stress_result import Direction, Example, Flips, PerturbationFlips, Stress
from textexp.edits.perturbations import Perturbation, perturb
from textexp.texts import Text, checked_texts

# Adjective swaps change a sentiment label and markers belong to one experiment, so both must be asked for.
DEFAULT_PERTURBATIONS = ("names", "gender", "identity", "punctuation")
_MOST_UNEDITED_ROWS = 1000


def stress(
    model: Any,
    texts: Iterable[Any],
    perturbation: Perturbation | Sequence[Perturbation] | None = None,
    *,
    counterfactuals: Iterable[Any] | None = None,
    label: object = None,
    threshold: float | None = None,
    tolerance: float = 0.0,
    examples: int = 5,
    seed: int = 0,
) -> Stress:
    """An invariance test, as in CheckList: how often a label changes under edits that should not matter.

    Rates are among the rows that an edit changed within what the model reads. Intervals are 95% and take
    rows as independent.

    Args:
        model: Anything that ``Classifier`` takes.
        texts: Texts, or pairs of texts.
        perturbation: One or several, each of which must apply to some row. By default names, gender, identity
            terms and punctuation.
        counterfactuals: Ready edits, one for each text, in place of a perturbation.
        label: As in ``Classifier``.
        threshold: As in ``Classifier``.
        tolerance: The flip rate on these rows that the verdict allows.
        examples: How many of the worst edits to keep.
        seed: The seed of random edits.

    Returns:
        The flip rate and its verdict, overall and for each perturbation.

    References:
        Ribeiro et al. (2020), Beyond accuracy: behavioral testing of NLP models with CheckList.
        Veitch et al. (2021), Counterfactual invariance to spurious correlations.
    """
    checked_share(tolerance)
    check_same_rows(texts=texts, counterfactuals=counterfactuals)
    rows = checked_texts(texts)
    edits = _edits(rows, perturbation, counterfactuals, seed)
    changed = np.array([[new != old for old, new in zip(rows, edit, strict=True)] for edit in edits.values()])
    names, edited, each_must_apply = list(edits), list(edits.values()), perturbation is not None
    _require_edits(names, changed.sum(1) > 0, each_must_apply, f"changes none of the {len(rows):,} texts")
    classifier = as_classifier(model, label=label, threshold=threshold)
    # From here on, an entry is one edit of one row.
    test, row = np.nonzero(changed)
    before, after = [rows[r] for r in row], [edited[t][r] for t, r in zip(test, row, strict=True)]
    is_read = ~classifier.is_truncated(before, after)
    test, row, before, after = (
        test[is_read],
        row[is_read],
        *([*compress(s, is_read)] for s in (before, after)),
    )
    _require_edits(
        names,
        np.isin(range(len(names)), test),
        each_must_apply,
        "edits only beyond the length at which texts are cut",
    )
    answers = classifier.answer([*before, *after])
    (p, q), (old, new) = np.split(answers.scores, 2), np.split(answers.decisions, 2)
    is_distribution = answers.sum_to_one  # a pipeline may be set to give logits
    change = stats.probability_change(p, q)

    def flips(tests: Sequence[int]) -> dict[str, Any]:
        """A row with several edits flips if any does, and its change is their mean."""
        kept = np.isin(test, tests)
        applied, first, owner = np.unique(row[kept], return_index=True, return_inverse=True)
        was = old[kept][first]
        became = np.tile(was, (len(names), 1))
        became[test[kept], owner] = new[kept]
        changes = np.bincount(owner, change[kept]) / np.bincount(owner) if is_distribution else np.zeros(0)
        return vars(
            Flips(
                applied=len(applied),
                cut_off=int(changed[tests].any(0).sum()) - len(applied),
                flip_rate=stats.flip_rate(was, became, among="edited rows"),
                mean_probability_change=stats.mean_share(changes),
                directions=tuple(
                    Direction(name, stats.share((became == code).any(0) & (was != code)))
                    for code, name in enumerate(answers.classes)
                ),
            )
        )

    def example(entry: int) -> Example:
        labels = answers.classes[old[entry]], answers.classes[new[entry]]
        shift = float(p[entry, old[entry]]), float(q[entry, old[entry]])
        return Example(int(row[entry]), names[test[entry]], before[entry], after[entry], *labels, *shift)

    worst = [entry for entry in np.lexsort((-change, old == new)).tolist() if change[entry] > 0]
    distinct = {(before[entry], after[entry]): entry for entry in reversed(worst)}
    return Stress(
        **flips(range(len(names))),
        model=classifier.name,
        rows=len(rows),
        tolerance=tolerance,
        perturbations=tuple(PerturbationFlips(**flips([at]), name=name) for at, name in enumerate(names)),
        constant_label=_constant_label(classifier, answers.names, [*{*rows}.difference(before)]),
        examples=tuple(map(example, [e for e in worst if distinct[before[e], after[e]] == e][:examples])),
    )


def assert_invariant(
    model: Any,
    texts: Iterable[Any],
    perturbation: Perturbation | Sequence[Perturbation] | None = None,
    *,
    tolerance: float = 0.0,
    **options: Any,
) -> Stress:
    """An invariance test as an assertion, for pytest.

    Args:
        model: Anything that ``Classifier`` takes.
        texts: Texts, or pairs of texts.
        perturbation: As in ``stress``.
        tolerance: The flip rate on these rows that is allowed.
        **options: The other options of ``stress``.

    Returns:
        The result, if it passed.

    Raises:
        AssertionError: It failed. The message holds the report.
        InconclusiveError: The model gave every text one label. This is an AssertionError too.

    References:
        Ribeiro et al. (2020), Beyond accuracy: behavioral testing of NLP models with CheckList.
    """
    __tracebackhide__ = True
    result = stress(model, texts, perturbation, tolerance=tolerance, **options)
    result.enforce()
    return result


def _constant_label(classifier: Classifier, given: np.ndarray, unedited: list[Text]) -> str | None:
    """The edited rows may all deserve one label, so the model is asked about the others too."""
    labels = set(given)
    if len(labels) == 1 and unedited:
        spread = sorted(unedited)[:: 1 + len(unedited) // _MOST_UNEDITED_ROWS]
        labels |= set(classifier.answer(spread).names)
    return labels.pop() if len(labels) == 1 else None


def _edits(
    rows: list[Text], perturbation: Any, counterfactuals: Iterable[Any] | None, seed: int
) -> dict[str, list[Text]]:
    if counterfactuals is not None:
        if perturbation is not None:
            raise CfinvError("give counterfactuals or a perturbation, not both")
        return {"counterfactual": checked_texts(counterfactuals, "counterfactual", like=rows)}
    chosen = DEFAULT_PERTURBATIONS if perturbation is None else perturbation
    edits: dict[str, list[Text]] = {}
    for how in chosen if isinstance(chosen, list | tuple) else [chosen]:
        name = "swaps" if isinstance(how, Mapping) else getattr(how, "__name__", str(how)).strip("<>")
        name = f"{name} ({len(edits) + 1})" if name in edits else name
        edits[name] = checked_texts(perturb(rows, how, seed), "edited text", like=rows)
    if not edits:
        raise CfinvError("the list of perturbations is empty")
    return edits


def _require_edits(names: Sequence[str], applies: np.ndarray, each: bool, problem: str) -> None:
    """No flips among no edits is not a pass."""
    if not (applies.all() if each else applies.any()):
        raise CfinvError(f"nothing was tested: {' or '.join(compress(names, ~applies))} {problem}")
