"""Stress tests: does a prediction survive an edit that should not matter?"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from cfinv import stats
from cfinv.errors import CfinvError
from textexp.backends.classifiers import as_classifier
from textexp.backends.tokens import Text
from textexp.behavioural.stress_result import Direction, Example, Outcome, Stress
from textexp.edits.perturbations import Perturbation, perturb
from textexp.texts import checked_texts

# Adjective swaps change a sentiment label and markers belong to one experiment, so both must be asked for.
DEFAULT_PERTURBATIONS = ("names", "gender", "identity", "punctuation")


def stress(
    model: Any,
    texts: Iterable[Any],
    perturbation: Perturbation | Sequence[Perturbation] | None = None,
    *,
    counterfactuals: Iterable[Any] | None = None,
    label: str | int | None = None,
    threshold: float | None = None,
    examples: int = 5,
    seed: int = 0,
) -> Stress:
    """How often ``model`` (see ``Classifier``) changes its label when ``texts`` or pairs of texts are edited.

    The edits are ready ``counterfactuals``, or one or several perturbations: by default names, gender,
    identity terms and punctuation. One that is asked for must apply to some row. Rates are among the rows
    that an edit changed within what the model reads. Intervals are 95% and take rows as independent.
    """
    rows = checked_texts(texts)
    edits = _edits(rows, perturbation, counterfactuals, seed)
    changed = np.array([[new != old for old, new in zip(rows, edit, strict=True)] for edit in edits.values()])
    names, edited, each_must_apply = list(edits), list(edits.values()), perturbation is not None
    _require_edits(names, changed.sum(1) > 0, each_must_apply, f"changes none of the {len(rows):,} texts")
    classifier = as_classifier(model, label=label, threshold=threshold)
    # From here on, an entry is one edit of one row.
    test, row = np.nonzero(changed)
    before, after = [rows[r] for r in row], [edited[t][r] for t, r in zip(test, row, strict=True)]
    seen = np.flatnonzero(~classifier.cut_off(before, after))
    is_seen = np.isin(range(len(names)), test[seen])
    _require_edits(names, is_seen, each_must_apply, "edits only beyond the length at which texts are cut")
    probabilities, predicted = classifier.score([side[entry] for side in (before, after) for entry in seen])
    (p, q), (old, new) = np.split(probabilities, 2), np.split(predicted, 2)
    change = abs(p - q).sum(1) / 2
    labels = classifier.labels

    def outcome(name: str, among: np.ndarray) -> Outcome:
        kept = among[seen]
        cut_off = len(np.setdiff1d(row[among], row[seen][kept]))
        return _summarise(name, row[seen][kept], old[kept], new[kept], change[kept], labels, cut_off)

    def example(index: int) -> Example:
        entry, was = seen[index], old[index]
        shift = float(p[index, was]), float(q[index, was])
        texts = before[entry], after[entry]
        return Example(int(row[entry]), names[test[entry]], *texts, labels[was], labels[new[index]], *shift)

    worst = np.lexsort((-change, old == new))
    distinct = {(before[seen[index]], after[seen[index]]): index for index in worst[change[worst] > 0][::-1]}
    shown = worst[np.isin(worst, list(distinct.values()))][:examples]
    overall = outcome("any", np.ones(len(row), dtype=bool))
    return Stress(
        model=classifier.name,
        rows=len(rows),
        applied=overall.applied,
        cut_off=overall.cut_off,
        flip_rate=overall.flip_rate,
        mean_probability_change=overall.mean_probability_change,
        directions=overall.directions,
        perturbations=tuple(outcome(name, test == index) for index, name in enumerate(names)),
        constant_label=labels[predicted[0]] if len(set(predicted)) == 1 else None,
        examples=tuple(map(example, shown)),
    )


def assert_invariant(
    model: Any,
    texts: Iterable[Any],
    perturbation: Perturbation | Sequence[Perturbation] | None = None,
    *,
    tolerance: float = 0.0,
    **options: Any,
) -> Stress:
    """``stress`` in a test: AssertionError, with the report, if the flip rate exceeds ``tolerance``."""
    __tracebackhide__ = True
    result = stress(model, texts, perturbation, **options)
    if not result.passes(tolerance):
        raise AssertionError(f"the flip rate exceeds {tolerance:.1%}\n{result}")
    return result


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


def _summarise(
    name: str,
    row: np.ndarray,
    old: np.ndarray,
    new: np.ndarray,
    change: np.ndarray,
    labels: Sequence[str],
    cut_off: int,
) -> Outcome:
    """Figures over rows. A row with several edits flips if any does, and its change is their mean."""
    applied, owner, edits = np.unique(row, return_inverse=True, return_counts=True)

    def share(happened: np.ndarray) -> stats.Estimate:
        return stats.proportion(len(np.unique(row[happened])), len(applied))

    mean = stats.mean_share(np.bincount(owner, change) / edits)
    directions = tuple(
        Direction(label, share((new == code) & (old != code))) for code, label in enumerate(labels)
    )
    return Outcome(name, len(applied), cut_off, share(old != new), mean, directions)
