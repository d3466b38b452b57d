"""Feature screening for text: find the shortcut words, and build a stock tokenizer that skips them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from cfinv.errors import CfinvError, option
from estimators.mitigation.methods import Method
from textexp.texts import Text
from textexp.words import LETTER, WORD_END, WORD_START, is_spaced, occurrences

_SPELLINGS = {"'": "['\u2019]", "i": "[i\u0130]"}  # which plain_spelling writes alike


def shortcut_words(method: Method, texts: Sequence[Text], *, y: np.ndarray, z: np.ndarray) -> list[str]:
    """The words of the training texts that ``method`` removes, in lower case and the commonest first."""
    present, words = occurrences(text if isinstance(text, str) else " ".join(text) for text in texts)
    columns = np.flatnonzero(method.screen(present, y, z))
    return list(words[columns[np.argsort(-present.sum(0)[columns], kind="stable")]])


def without_words(tokenizer: Any, words: Sequence[str]) -> Any:
    """A copy of ``tokenizer`` that deletes ``words``, in any case, before it does anything else.

    The rule is an ordinary normaliser, saved in ``tokenizer.json``, so ``transformers.pipeline`` applies it.
    """
    from tokenizers import Regex, Tokenizer, normalizers
    from transformers import PreTrainedTokenizerFast

    if not words:
        return tokenizer
    if not tokenizer.is_fast:
        lack = f"screening needs a tokenizer.json, which {tokenizer.name_or_path} lacks"
        raise CfinvError(f"{lack}; name others with {option('methods')}")
    marks = [word for word in words if word[0] in "!?"]
    spaced = [word for word in words if is_spaced(word[0])]
    characters = [word for word in words if word not in {*marks, *spaced}]  # of scripts without spaces
    loose = f"(?<![!?]){_any_of(marks)}(?![!?])|{_any_of(characters)}(?!\\p{{M}})"
    gap = normalizers.Replace(Regex(f" ?(?:{loose})(?={LETTER})"), " ")  # so that no two words join
    deletion = normalizers.Replace(Regex(f"(?i) ?(?:{loose}|{WORD_START}{_any_of(spaced)}{WORD_END})"), "")
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    kept = [backend.normalizer] if backend.normalizer else []
    backend.normalizer = normalizers.Sequence([gap, deletion, normalizers.Strip(), *kept])
    # A model's own tokenizer class would rebuild its normaliser when loaded; the generic class keeps it.
    settings = ("model_input_names", "model_max_length", "padding_side", "truncation_side")
    options = {name: getattr(tokenizer, name) for name in settings}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **options, **tokenizer.special_tokens_map)


def _any_of(words: Sequence[str]) -> str:
    """A pattern for any of ``words``, which matches nothing if there are none."""
    spelled = ("".join(_SPELLINGS.get(each, f"\\x{{{ord(each):x}}}") for each in word) for word in words)
    return f"(?:{'|'.join(spelled) or '(?!)'})"
