"""The edits that a stress test puts to a model, and which of them it could use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, listed
from cfinv.gates import FEWEST_TESTED, doubt_of_few, is_too_few
from textexp.backends.classifiers import Classifier
from textexp.edits.perturbations import Perturbed


def may_hide(rate: float, lacking: float, tolerance: float) -> bool:
    """Whether a rate would exceed the tolerance if the share ``lacking`` an answer all counted against it."""
    return lacking > 0 and round(rate * (1 - lacking) + lacking, 12) > tolerance


@dataclass(frozen=True)
class Coverage:
    """The rows behind a rate, and those left out. ``Stress`` describes each count."""

    applied: int
    cut_off: int
    unanswered: int
    doubtful: int

    flat_estimates = True

    def doubt(self, name: str, rate: float, tolerance: float) -> str | None:
        """Why the rows without an answer forbid a pass."""
        edited = self.unanswered + self.applied
        lacking = f"{self.unanswered:,} of {edited:,} edited rows ({name}) lack an answer"
        if self.unanswered >= self.applied:
            return lacking
        if may_hide(rate, self.unanswered / edited, tolerance):
            return f"{lacking}, which could hide more than the tolerance allows"
        return None

    def summary(self, model: str, rows: int, clusters: int | None) -> str:
        by_cluster = f" The intervals rest on {clusters:,} clusters." if clusters else ""
        lacking = f", besides {self.unanswered:,} that lack an answer" * bool(self.unanswered)
        applied = f"an edit applied to {self.applied:,} of {rows:,} rows{lacking}"
        return f"{model}: {applied}.{by_cluster}"

    @staticmethod
    def doubt_of_few(names: Sequence[str], rows: int) -> str:
        """Why edits that reached almost no row forbid a pass."""
        how_few = f"{' and '.join(names)} applied to fewer than {FEWEST_TESTED} of the {rows:,} rows"
        return doubt_of_few(how_few) * bool(names)

    @staticmethod
    def left_out(parts: Mapping[str, "Coverage"]) -> list[str]:
        causes = {
            "cut_off": "Rows not counted, since truncation cut the edit off",
            "unanswered": "Rows not counted, since an answer is lacking",
            "doubtful": "Doubtful words left alone, since an edit might have broken the sentence",
        }
        sentences = []
        for count, cause in causes.items():
            if lost := [f"{name} in {n:,}" for name, each in parts.items() if (n := getattr(each, count))]:
                sentences.append(f"{cause}: {', '.join(lost)}.")
        return sentences


@dataclass(frozen=True, eq=False)
class Trial:
    """An entry is one edit of one row: ``edits[names[test]].texts[row]``. Only real changes are kept."""

    rows: Sequence[Any]
    edits: Mapping[str, Perturbed]
    clusters: np.ndarray | None
    each_must_apply: bool
    changed: np.ndarray  # (edits, rows)
    test: np.ndarray
    row: np.ndarray

    @classmethod
    def of(
        cls,
        rows: Sequence[Any],
        edits: Mapping[str, Perturbed],
        clusters: np.ndarray | None,
        each_must_apply: bool,
    ) -> "Trial":
        changed = np.array(
            [[new != old for old, new in zip(rows, edit.texts, strict=True)] for edit in edits.values()]
        )
        trial = cls(rows, edits, clusters, each_must_apply, changed, *np.nonzero(changed))
        return trial._checked(f"changes none of the {len(rows):,} texts")

    def as_read_by(self, classifier: Classifier) -> "Trial":
        is_read = ~classifier.is_truncated(self.texts[: len(self.row)], self.texts[len(self.row) :])
        trial = replace(self, test=self.test[is_read], row=self.row[is_read])
        return trial._checked("edits only beyond the length at which texts are cut")

    @property
    def names(self) -> list[str]:
        return list(self.edits)

    @property
    def notes(self) -> list[str]:
        return list(dict.fromkeys(note for edit in self.edits.values() for note in edit.notes))

    @property
    def too_rare(self) -> tuple[str, ...]:
        """The edits that had to apply, and reached too few rows to speak for the others."""
        counts = dict(
            zip(self.names, np.bincount(self.test, minlength=len(self.edits)).tolist(), strict=True)
        )
        if not self.each_must_apply:
            counts = {name: len(np.unique(self.row)) for name, count in counts.items() if count}
        return tuple(name for name, count in counts.items() if is_too_few(count, len(self.rows)))

    @cached_property
    def texts(self) -> list[Any]:
        """Each entry's text, and then each entry's edited text."""
        edited = [edit.texts for edit in self.edits.values()]
        entries = zip(self.test, self.row, strict=True)
        return [*(self.rows[row] for row in self.row), *(edited[test][row] for test, row in entries)]

    @property
    def cluster_count(self) -> int | None:
        return None if self.clusters is None else len(np.unique(self.clusters[self.row]))

    @cached_property
    def clusters_under_noise(self) -> np.ndarray:
        """Rows that share a text share its random answers, so they are joined into one cluster."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        size = len(self.rows)
        nodes: dict[Any, int] = {}
        rows = [*self.row, *self.row]
        linked = [nodes.setdefault(text, 2 * size + len(nodes)) for text in self.texts]
        if self.clusters is not None:
            rows, linked = [*rows, *range(size)], [*linked, *(size + self.clusters)]
        links = coo_array((np.ones(len(rows)), (rows, linked)), shape=(2 * size + len(nodes),) * 2)
        return connected_components(links, directed=False)[1][:size]

    def select(self, tests: Sequence[int], answered: np.ndarray, needed: int, is_noisy: bool) -> "Selection":
        """The entries of ``tests`` with ``needed`` answers on each side. ``answered`` is (2, entries)."""
        is_own = np.isin(self.test, tests)
        kept = is_own & (answered.min(0) >= needed)
        applied, owner = np.unique(self.row[kept], return_inverse=True)
        asked = np.unique(self.row[is_own])
        coverage = Coverage(
            applied=len(applied),
            cut_off=int(self.changed[list(tests)].any(0).sum()) - len(asked),
            unanswered=len(asked) - len(applied),
            doubtful=sum(self.edits[self.names[test]].doubtful for test in tests),
        )
        clusters = self.clusters_under_noise if is_noisy else self.clusters
        return Selection(coverage, kept, owner, None if clusters is None else clusters[applied])

    def worst(self, order: np.ndarray, count: int) -> list[int]:
        """The first entries in ``order``, without repeating an edit."""
        distinct: dict[Any, int] = {}
        for entry in order.tolist():
            if len(distinct) < count:
                distinct.setdefault((self.texts[entry], self.texts[len(self.row) + entry]), entry)
        return list(distinct.values())

    def _checked(self, problem: str) -> "Trial":
        """No flips among no edits is not a pass."""
        applies = np.isin(range(len(self.edits)), self.test)
        if not (applies.all() if self.each_must_apply else applies.any()):
            idle = list(compress(self.names, ~applies))
            words = [word for name in idle for own in self.edits[name].left_alone for word in own]
            doubt = f"; these words were left alone as doubtful: {listed(dict.fromkeys(words))}" * bool(words)
            raise CfinvError(f"nothing was tested: {' or '.join(idle)} {problem}{doubt}")
        return self


@dataclass(frozen=True, eq=False)
class Selection:
    """Some entries, with the applied row that is the ``owner`` of each, and those rows' clusters."""

    coverage: Coverage
    kept: np.ndarray
    owner: np.ndarray
    clusters: np.ndarray | None

    def by_row(self, values: np.ndarray) -> np.ndarray:
        """The mean of each row's entries."""
        return np.bincount(self.owner, values[self.kept]) / np.bincount(self.owner)
