"""A prompt with slots for the texts."""

import os
import re
from pathlib import Path

from cfinv.errors import CfinvError, listed, worded
from cfinv.io.source import decode

# A text, a pair of texts, and a question with two answers to judge.
SLOTS_BY_SIZE = {1: ("text",), 2: ("text", "text_pair"), 3: ("text", "first", "second")}
_SLOT = re.compile(r"\{(text|text_pair|first|second|level)\}")


class Prompt:
    """Only the known slots are filled, in one pass, so other braces and any in a text stay as they are."""

    def __init__(self, source: str | os.PathLike[str]) -> None:
        is_file = not isinstance(source, str)
        self.text = (source if isinstance(source, str) else decode(Path(source).read_bytes(), source)).strip()
        self.text = self.text.replace("\r\n", "\n")
        self.name = f"the prompt in {source}" if is_file else "the prompt"
        self.slots = set(_SLOT.findall(self.text))
        if "text" not in self.slots:
            hint = worded("; give a file as a pathlib.Path", "") * (not is_file)
            raise CfinvError(f"{self.name} must hold {{text}}, where each text goes{hint}")

    def fill(self, text: str | tuple[str, ...], **more: str) -> str:
        parts = (text,) if isinstance(text, str) else text
        values = dict(zip(SLOTS_BY_SIZE[len(parts)], parts, strict=True)) | more
        if values.keys() != self.slots:
            wanted, held = (listed(f"{{{name}}}" for name in sorted(each)) for each in (values, self.slots))
            raise CfinvError(f"{self.name} holds {held}, but for these texts it must hold {wanted}")
        return _SLOT.sub(lambda slot: values[slot[1]], self.text)
