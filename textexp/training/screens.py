"""Screening for text: find the words that give Z away, and build a stock tokenizer that skips them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import regex
from sklearn.feature_extraction.text import CountVectorizer

from cfinv.errors import CfinvError
from estimators.mitigation.methods import Method
from textexp.texts import Text

# A word is a run of letters and digits, or a run of punctuation such as "!!".
_LETTER, _MARK = r"\w", r"[^\w\s]"
_WORD = regex.compile(f"{_LETTER}+|{_MARK}+")


def _words(text: Text) -> list[str]:
    return _WORD.findall((text if isinstance(text, str) else " ".join(text)).lower())


def shortcut_words(method: Method, texts: Sequence[Text], *, y: np.ndarray, z: np.ndarray) -> list[str]:
    """The words of the training texts that ``method`` removes, in lower case and the commonest first."""
    counter = CountVectorizer(analyzer=_words, binary=True)
    present = counter.fit_transform(texts)
    columns = np.flatnonzero(method.screen(present, y, z))
    commonest = np.argsort(-np.asarray(present.sum(0)).ravel()[columns], kind="stable")
    return list(counter.get_feature_names_out()[columns[commonest]])


def without_words(tokenizer: Any, words: Sequence[str]) -> Any:
    """A copy of ``tokenizer`` that deletes ``words``, in any case, before it does anything else.

    The rule is an ordinary normaliser, saved in ``tokenizer.json``, so ``transformers.pipeline`` applies it.
    """
    from tokenizers import Regex, Tokenizer, normalizers
    from transformers import PreTrainedTokenizerFast

    if not words:
        return tokenizer
    if not tokenizer.is_fast:
        raise CfinvError(
            f"screening needs a tokenizer.json, which {tokenizer.name_or_path} lacks; use --methods"
        )
    marks = [word for word in words if regex.match(_MARK, word)]
    steps = []
    if marks:  # between two words, a mark must leave a gap
        steps.append(normalizers.Replace(Regex(f"{_any_of(marks, _MARK)}(?={_LETTER})"), " "))
    for runs, kind in ((marks, _MARK), (sorted(set(words) - set(marks)), _LETTER)):
        if runs:
            steps.append(normalizers.Replace(Regex(_any_of(runs, kind)), ""))
    backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
    kept = [backend.normalizer] if backend.normalizer else []
    backend.normalizer = normalizers.Sequence([*steps, normalizers.Strip(), *kept])
    # A model's own tokenizer class would rebuild its normaliser when loaded; the generic class keeps it.
    settings = ("model_input_names", "model_max_length", "padding_side", "truncation_side")
    options = {name: getattr(tokenizer, name) for name in settings}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **options, **tokenizer.special_tokens_map)


def _any_of(runs: Sequence[str], kind: str) -> str:
    """A pattern for any of ``runs`` as a whole run of ``kind``, with the space before it."""
    spelled = ("".join(f"\\x{{{ord(character):x}}}" for character in run) for run in runs)
    return f"(?i) ?(?<!{kind})(?:{'|'.join(spelled)})(?!{kind})"
