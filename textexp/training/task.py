"""The data of a text sweep."""

import hashlib
import json
import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, cycle

import numpy as np

from cfinv.errors import CfinvError
from cfinv.levels import check_same_rows
from cfinv.structure import Structure
from estimators.sweeps.metrics import SENSITIVITIES, Evaluation, Rows, integer_codes
from textexp.texts import Text


@dataclass(frozen=True, eq=False)
class Split:
    """One part of a data set: texts with integer codes for Y and Z.

    Attributes:
        texts: Texts, or pairs of texts.
        y: Each row's label, as its place among the task's labels.
        z: Each row's level, as a code from 0.
        counterfactuals: Each text with Z changed. One that equals its text counts as unedited.
        rows: The rows' numbers in their source.
        partial_z: A negative ``z`` means unknown. Otherwise it is refused.
        further_counterfactuals: More lists like ``counterfactuals``, where a text has several.
    """

    texts: Sequence[Text]
    y: np.ndarray
    z: np.ndarray
    counterfactuals: Sequence[Text] | None = None
    rows: np.ndarray | None = None
    partial_z: bool = False
    further_counterfactuals: Sequence[Sequence[Text]] = ()

    def __post_init__(self) -> None:
        check_same_rows(**vars(self) | {"further_counterfactuals": None})
        vars(self).update(integer_codes(y=self.y, z=self.z, partial_z=self.partial_z))
        for name in ("texts", "counterfactuals", "rows"):
            if (column := getattr(self, name)) is not None:
                vars(self)[name] = np.asarray(column) if name == "rows" else list(column)
                if len(column) != len(self.y):
                    raise CfinvError(f"a split has {len(self.y)} labels, but {name} has length {len(column)}")
        further = vars(self)["further_counterfactuals"] = list(map(list, self.further_counterfactuals))
        if further and (self.counterfactuals is None or {*map(len, further)} != {len(self.y)}):
            raise CfinvError("further_counterfactuals needs counterfactuals, and in each list a text a row")

    @property
    def edits(self) -> list[Text]:
        """All the lists of counterfactuals, end to end."""
        return list(chain(self.counterfactuals or (), *self.further_counterfactuals))

    @property
    def edited(self) -> np.ndarray:
        """Which rows differ from one of their counterfactuals."""
        differs = np.array(list(map(operator.ne, cycle(self.texts), self.edits)), dtype=bool)
        return differs.reshape(-1, len(self.y)).sum(0) > 0

    @property
    def is_edited(self) -> bool:
        return bool(self.edited.any())

    def fingerprint(self) -> str:
        content = json.dumps([self.texts, self.y.tolist(), self.z.tolist(), self.edits or None])
        return hashlib.sha256(content.encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class Task:
    """A text classification task, with its splits and its causal structure.

    Attributes:
        labels: The name of each code of Y.
        structure: How the label, the text and Z are related.
        train: What models learn from.
        validation: What they are chosen on.
        test: What they are reported on.
        domains: Further test domains, which are causally compatible with training.
        other_shifts: Those that are not.
    """

    labels: Sequence[str]
    structure: Structure
    train: Split
    validation: Split
    test: Split
    domains: Mapping[str, Split] = field(default_factory=dict)
    other_shifts: Mapping[str, Split] = field(default_factory=dict)

    def __post_init__(self) -> None:
        vars(self).update(structure=Structure(self.structure), labels=tuple(map(str, self.labels)))
        if len(set(self.labels)) < max(2, len(self.labels)):
            raise CfinvError(f"a task needs two or more distinct label names, got {list(self.labels)}")
        for name, split in self.splits().items():
            if split.y.max() >= len(self.labels):
                raise CfinvError(f"the {name} split has a label code outside 0 to {len(self.labels) - 1}")
        if len(np.unique(self.train.z[self.train.z >= 0])) < 2:
            raise CfinvError("Z must take two known values or more among the training rows")
        if self.test.counterfactuals is not None and not self.test.is_edited:
            raise CfinvError("no test row differs from its counterfactual, so there is nothing to compare")

    def splits(self) -> dict[str, Split]:
        """Each split under the name that its predictions and labels have in the run folder."""
        splits = {"train": self.train, "validation": self.validation, "test": self.test}
        splits |= {f"domain {name}": split for name, split in self.domains.items()}
        return splits | {f"shift {name}": split for name, split in self.other_shifts.items()}

    def scored_texts(self, use_counterfactuals: bool = False) -> dict[str, Sequence[Text]]:
        """What every run predicts on, by name.

        Args:
            use_counterfactuals: Whether the validation rows' counterfactuals are among them.

        Returns:
            The texts of each set.
        """
        texts = {name: split.texts for name, split in self.splits().items() if name != "train"}
        if use_counterfactuals and self.validation.is_edited:
            texts[SENSITIVITIES["sensitivity"]] = self.validation.edits
        return texts if self.test.counterfactuals is None else texts | {"counterfactual": self.test.edits}

    def evaluation(self) -> Evaluation:
        rows = {name: Rows(name, split.y, split.z, partial_z=True) for name, split in self.splits().items()}
        return Evaluation(
            rows["validation"],
            rows["test"],
            {str(name): rows[f"domain {name}"] for name in self.domains},
            {str(name): rows[f"shift {name}"] for name in self.other_shifts},
            None if self.test.counterfactuals is None else self.test.edited,
        )
