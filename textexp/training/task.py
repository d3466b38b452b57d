"""The data of a text sweep."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from cfinv.errors import CfinvError
from cfinv.structure import Structure
from estimators.sweeps.metrics import Evaluation, Rows
from textexp.backends.tokens import Text


@dataclass(frozen=True, eq=False)
class Split:
    """Texts with integer codes for Y and Z; a negative Z is unknown.

    A row whose counterfactual equals its text counts as unedited. ``rows`` numbers the rows in their source.
    """

    texts: Sequence[Text]
    y: np.ndarray
    z: np.ndarray
    counterfactuals: Sequence[Text] | None = None
    rows: np.ndarray | None = None

    def __post_init__(self) -> None:
        for name in ("y", "z"):
            codes = np.asarray(getattr(self, name))
            if codes.ndim != 1 or not len(codes) or codes.dtype.kind not in "biu":
                raise CfinvError(f"{name} must hold an integer code for each of one row or more")
            object.__setattr__(self, name, codes.astype(np.int64))
        for name in ("texts", "z", "counterfactuals", "rows"):
            column = getattr(self, name)
            if column is not None and len(column) != len(self.y):
                raise CfinvError(f"a split has {len(self.y)} labels, but {name} has length {len(column)}")
        object.__setattr__(self, "texts", list(self.texts))
        if self.counterfactuals is not None:
            object.__setattr__(self, "counterfactuals", list(self.counterfactuals))

    def fingerprint(self) -> str:
        content = json.dumps([self.texts, self.y.tolist(), self.z.tolist(), self.counterfactuals])
        return hashlib.sha256(content.encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class Task:
    """Models learn from ``train``, are chosen on ``validation`` and are reported on the rest.

    ``domains`` are test domains that are causally compatible with training, and ``other_shifts`` are not.
    """

    labels: Sequence[str]
    structure: Structure
    train: Split
    validation: Split
    test: Split
    domains: Mapping[str, Split] = field(default_factory=dict)
    other_shifts: Mapping[str, Split] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "structure", Structure(self.structure))
        object.__setattr__(self, "labels", tuple(map(str, self.labels)))
        if len(set(self.labels)) < max(2, len(self.labels)):
            raise CfinvError(f"a task needs two or more distinct label names, got {list(self.labels)}")
        for name, split in self.splits().items():
            if split.y.min() < 0 or split.y.max() >= len(self.labels):
                raise CfinvError(f"the {name} split has a label code outside 0 to {len(self.labels) - 1}")
        if len(np.unique(self.train.z[self.train.z >= 0])) < 2:
            raise CfinvError("Z must take two known values or more among the training rows")
        if self.test.counterfactuals is not None and self.test.counterfactuals == self.test.texts:
            raise CfinvError("no test row differs from its counterfactual, so there is nothing to compare")

    def splits(self) -> dict[str, Split]:
        return {"train": self.train, **self.held_out()}

    def held_out(self) -> dict[str, Split]:
        """The splits that every run is scored on, under the names of its predictions."""
        return {
            "validation": self.validation,
            "test": self.test,
            **{f"domain {name}": split for name, split in self.domains.items()},
            **{f"shift {name}": split for name, split in self.other_shifts.items()},
        }

    def scored_texts(self) -> dict[str, Sequence[Text]]:
        texts = {name: split.texts for name, split in self.held_out().items()}
        pairs = self.test.counterfactuals
        return texts if pairs is None else texts | {"counterfactual": pairs}

    def evaluation(self) -> Evaluation:
        rows = {name: Rows(name, split.y, split.z) for name, split in self.held_out().items()}
        pairs = self.test.counterfactuals
        return Evaluation(
            rows["validation"],
            rows["test"],
            {str(name): rows[f"domain {name}"] for name in self.domains},
            {str(name): rows[f"shift {name}"] for name in self.other_shifts},
            None
            if pairs is None
            else np.array([a != b for a, b in zip(self.test.texts, pairs, strict=True)]),
        )
