"""Names in right-to-left scripts, inside left-to-right sentences.

Left alone, two Arabic labels around an arrow change places, so that a flip reads the wrong way round.
"""

import re

_LETTER = "[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]"
# A run may hold spaces, digits and a sentence's punctuation, but no sign that we put between names.
_RUN = re.compile(rf"{_LETTER}(?:[ \d.,!?_\u200c\u200d-]*{_LETTER})*")
_RUN_IN_TUPLE = re.compile(_RUN.pattern.replace(",", ""))
_LEFT_TO_RIGHT_MARK = "\u200e"


def has_right_to_left(text: str) -> bool:
    return bool(_RUN.search(text))


def in_written_order(text: str) -> str:
    """``text`` with an invisible mark around each right-to-left run, which keeps its neighbours in place."""
    run, mark = _RUN_IN_TUPLE if "(" in text else _RUN, _LEFT_TO_RIGHT_MARK
    return run.sub(rf"{mark}\g<0>{mark}", text)
