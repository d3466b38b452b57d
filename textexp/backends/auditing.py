"""A text classifier as the ``prediction`` of ``estimators.audit``."""

import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cfinv import columns
from cfinv.errors import CfinvError, unknown

if TYPE_CHECKING:
    from textexp.backends.models import TextModel


def text_predictor(
    model: "TextModel | str | os.PathLike[str]",
    text: str,
    text_pair: str | None = None,
    *,
    output: str | None = None,
    max_length: int | None = None,
) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """A function from a table to the model's probabilities for its ``text`` column, one column a label.

    A row with an empty text has no prediction. ``output`` keeps one label's probability, which a model
    with several independent outputs needs. A named model is loaded only once the table has been checked.
    """
    if max_length is not None and not isinstance(model, str | os.PathLike):
        raise CfinvError("this model is loaded already; give max_length to load_classifier")

    def predict(frame: pd.DataFrame) -> pd.DataFrame:
        parts = [columns.texts(frame, name, missing="") for name in (text, text_pair) if name is not None]
        filled = np.array([all(row) for row in zip(*parts, strict=True)])
        if not filled.any():
            raise CfinvError(f"no row has a text in {text!r}" + (f" and {text_pair!r}" if text_pair else ""))
        from textexp.backends.models import load_classifier

        loaded = load_classifier(model, max_length) if isinstance(model, str | os.PathLike) else model
        if output is not None and output not in loaded.labels:
            raise unknown("output", output, loaded.labels)
        if output is None and loaded.multi_label and len(loaded.labels) > 1:
            raise CfinvError(
                f"the model's outputs are independent; choose one with --output: {', '.join(loaded.labels)}"
            )
        texts = [row if text_pair else row[0] for row in zip(*parts, strict=True) if all(row)]
        scores = np.full((len(frame), len(loaded.labels)), math.nan)
        scores[filled] = loaded.probabilities(texts)
        table = pd.DataFrame(scores, columns=list(loaded.labels))
        return table if output is None else table[[output]]

    return predict
