"""A predictor that is invariant by construction: the mean of another over its input's counterfactuals."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.answers import Answers
from cfinv.errors import CfinvError
from estimators.counterfactuals.asking import answers_in, features_of, read_inputs, read_predictor
from estimators.counterfactuals.columns import differs
from estimators.counterfactuals.worlds import Inputs, read_worlds

_ROWS_CHECKED = 32


class AveragedPredictor:
    """A predictor averaged over the counterfactuals of its input: g(x) = sum over z of w(z) f(x(z)).

    The weights do not depend on the row's own Z. So g is exactly invariant, provided that an input and its
    counterfactuals all have the same counterfactuals. That holds for a swap. For a function it is checked on
    some rows of each call, with a warning if it fails. Calling the object gives a table of probabilities, so
    it can be handed to any command that takes a predictor.

    Args:
        predictor: Any kind of predictor, on tables or on texts. Labels are averaged as votes.
        swap: The training rows' columns of Z, whose combinations are weighted by how often they occur; or a
            mapping from each column to its values, which weigh the same. With a causal model, its variable.
        counterfactuals: A function from inputs to their counterfactuals, which are averaged with them; one
            from inputs and a level to the inputs at that level; or a causal model in which each row has
            just one counterfactual.
        levels: The levels of Z for such a function.
        labels: The names of the predictor's outputs, in order. One that gives only labels needs them.

    Attributes:
        classes_: The labels of the columns of ``predict_proba``, if a model or ``labels`` gave them.

    References:
        Zhou, Liu, Bai, Gao, Kocaoglu and Inouye (2024), Counterfactual fairness by combining factual and
        counterfactual predictions.
    """

    def __init__(
        self,
        predictor: Any,
        *,
        swap: Any = None,
        counterfactuals: Any = None,
        levels: Sequence[Any] | None = None,
        labels: Sequence[object] | None = None,
    ) -> None:
        self._worlds = read_worlds(swap, counterfactuals, levels, table=None, seed=None)
        self._predictors = {
            is_array: read_predictor(predictor, labels, is_array) for is_array in (False, True)
        }
        features = features_of(self._predictors[False])
        for name in self._worlds.swapped if features else ():
            if isinstance(name, str):
                columns.find(features or (), name)
        self.classes_ = getattr(predictor, "classes_", None) if labels is None else np.asarray(labels)
        self.__name__ = f"averaged {self._predictors[False].name}"

    def __call__(self, inputs: Any) -> pd.DataFrame:
        answers, probabilities = self._averaged(inputs)
        names = list(answers.classes) if answers.is_named else None
        return pd.DataFrame(probabilities, inputs.index if hasattr(inputs, "iloc") else None, names)

    def predict_proba(self, inputs: Any) -> np.ndarray:
        return self._averaged(inputs)[1]

    def predict(self, inputs: Any) -> np.ndarray:
        answers, probabilities = self._averaged(inputs)
        threshold = self._predictors[False].threshold
        decisions = probabilities.argmax(1) if threshold is None else (probabilities[:, -1] >= threshold) * 1
        if self.classes_ is not None:
            return np.asarray(self.classes_)[decisions]
        return np.array(answers.classes)[decisions] if answers.is_named else decisions

    def _averaged(self, given: Any) -> tuple[Answers, np.ndarray]:
        inputs = read_inputs(given)
        predictor = self._predictors[isinstance(given, np.ndarray) and given.ndim == 2]
        worlds = self._worlds.make(inputs)
        if not self._worlds.swapped:
            self._check_closed(worlds)
        answers, scores, decisions = answers_in(predictor, worlds)
        if answers.is_open and answers.classes != ("0", "1"):
            raise CfinvError(f"{predictor.name} gives only labels; list them all with labels=")
        decided = np.take_along_axis(scores, decisions[..., None], -1)[..., 0]
        if predictor.threshold is None and (decided < scores.max(-1)).any():
            warnings.warn(
                f"{predictor.name} does not decide for its likeliest label, but the average will; "
                "give its threshold with cfinv.Predictor",
                stacklevel=3,
            )
        # Sorted, the terms add up to the same float in whichever order the worlds came.
        return answers, np.sort(scores * self._worlds.shares[:, None, None], 0).sum(0)

    def _check_closed(self, worlds: Sequence[Inputs]) -> None:
        """Warns unless the counterfactuals of a counterfactual are those of the input."""
        changed = np.flatnonzero(np.any([differs(worlds[0], each).any(1) for each in worlds], 0))[
            :_ROWS_CHECKED
        ]
        if not len(changed):
            return
        few = [
            each.iloc[changed] if hasattr(each, "iloc") else [each[at] for at in changed] for each in worlds
        ]
        for start in (few[0], few[-1]):
            again = self._worlds.make(start)
            same = np.array([[~differs(a, b, 1e-5).any(1) for a in few] for b in again])
            if not (is_closed := same.any(0).all(0) & same.any(1).all(0)).all():
                warnings.warn(
                    f"the counterfactuals of row {changed[is_closed.argmin()]} have other counterfactuals "
                    "than it has, so the average is not exactly invariant",
                    stacklevel=4,
                )
                return
