"""One predictor's answers on the same inputs in several worlds."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from cfinv.answers import Answers
from cfinv.errors import CfinvError
from cfinv.predictor import Predictor
from estimators.counterfactuals.worlds import Inputs


def read_inputs(inputs: Any) -> Inputs:
    """A table, whose columns for a matrix are its positions; or else a list."""
    if isinstance(inputs, str) or not hasattr(inputs, "__len__") or not len(inputs):
        raise CfinvError("the inputs must be a DataFrame, a matrix or a list, with one row or more")
    if hasattr(inputs, "to_pandas"):
        inputs = inputs.to_pandas()
    return pd.DataFrame(inputs) if getattr(inputs, "ndim", 1) == 2 else list(inputs)


def read_predictor(source: Any, labels: Sequence[object] | None, takes_arrays: bool) -> Predictor:
    if isinstance(source, Predictor):
        if labels is not None:
            raise CfinvError("labels would be ignored: give them to the Predictor")
        predictor = source
    else:
        is_estimator = hasattr(source, "predict") and not callable(source)
        if hasattr(source, "__sklearn_tags__") and source.__sklearn_tags__().estimator_type == "regressor":
            raise CfinvError(
                f"{type(source).__name__} is a regressor, and has no labels; "
                "give a function such as lambda table: model.predict(table) > cutoff"
            )
        wrapper = _EstimatorOnArrays if is_estimator else _FunctionOnArrays
        predictor = Predictor(
            wrapper(source) if takes_arrays and (is_estimator or callable(source)) else source, labels=labels
        )
    if predictor.columns:
        raise CfinvError("a stored column has no answers for counterfactuals; give a model or a function")
    return predictor


def features_of(predictor: Predictor) -> list[str] | None:
    """The columns that a model reads, if it says."""
    names = getattr(predictor.source, "feature_names_in_", None)
    return None if names is None else list(names)


def answers_in(predictor: Predictor, worlds: Sequence[Inputs]) -> tuple[Answers, np.ndarray, np.ndarray]:
    """The answers, scores (worlds, rows, classes) and decisions. One call keeps the classes alike."""
    is_table = isinstance(worlds[0], pd.DataFrame)
    joined = (
        pd.concat(worlds, ignore_index=True) if is_table else [each for world in worlds for each in world]
    )
    if isinstance(predictor.source, _EstimatorOnArrays):
        predictor.source.feature_names_in_ = list(worlds[0].columns)
    answers = predictor.answer(joined)
    shape = len(worlds), len(worlds[0])
    return answers, answers.scores.reshape(*shape, -1), answers.decisions.reshape(shape)


class _FunctionOnArrays:
    """A function of a matrix, behind the table that ``Predictor`` hands over."""

    def __init__(self, function: Any) -> None:
        self.function, self.__name__ = function, getattr(function, "__name__", type(function).__name__)

    def __call__(self, table: pd.DataFrame) -> Any:
        return self.function(table.to_numpy())


class _EstimatorOnArrays:
    """The same for a scikit-learn model that was fitted on a matrix."""

    feature_names_in_: list[Any]

    def __init__(self, model: Any) -> None:
        self.__name__, self.classes_ = type(model).__name__, getattr(model, "classes_", None)
        for method in ("predict", "predict_proba"):
            if hasattr(model, method):
                setattr(self, method, _FunctionOnArrays(getattr(model, method)))
