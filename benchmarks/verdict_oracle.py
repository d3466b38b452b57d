"""The truth about the generated corpus ``verdicts``, for checking estimates of PN and PS."""

import re

import numpy as np

# Word -> variable. In order: deciding, redundant, necessary but not sufficient, and irrelevant.
VERDICT_FEATURES = {"perfect": "perfect", "lovely": "lovely", "not": "negation", "honestly": "honestly"}


def read_verdict(texts):
    """The label that ``verdicts`` gives to any text with these words: a classifier that is never wrong."""
    present = (set(re.findall(r"\w+", text.lower())) for text in texts)
    praised = [
        bool({"perfect", "lovely", "charming"} & words) or {"not", "bad"} <= words for words in present
    ]
    return np.array(praised, dtype=np.int64)
