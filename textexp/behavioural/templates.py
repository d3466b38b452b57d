"""Templates with slots, and the lists of terms that fill them."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import pandas as pd
import regex

from cfinv import columns
from cfinv.errors import CfinvError, LimitError, listed
from cfinv.io.tables import read_table
from textexp.english import is_english
from textexp.texts import checked_texts
from textexp.words import join, words

# A slot's terms, or a table whose columns are slots that change together. Several may be listed.
Fills: TypeAlias = Mapping[str, Sequence[object]] | pd.DataFrame | Sequence[Any]

_SLOT = regex.compile(r"\{([^\W\d]\w*)\}|\[(\p{Lu}[\p{Lu}\d_]+)\]")
_SENTENCE_START = regex.compile(r"(?r)(?:\A|[.!?]\s|\n)\s*[\"\u201c(]?\Z")
_MOST_TEXTS = 2_000_000


@dataclass(frozen=True)
class TermList:
    """Slots that change together. Each term gives each of them a value, and the first names the term."""

    slots: tuple[str, ...]
    terms: tuple[tuple[str, ...], ...]

    @property
    def name(self) -> str:
        return self.slots[0]

    @property
    def names(self) -> list[str]:
        return [term[0] for term in self.terms]


def term_lists(fills: Fills) -> list[TermList]:
    lists = []
    for each in fills if isinstance(fills, list | tuple) else [fills]:
        if isinstance(each, Mapping):
            if any(isinstance(terms, str) for terms in each.values()):
                raise CfinvError("each slot needs a list of terms, not one string")
            tables = [pd.DataFrame({slot: list(terms)}, dtype=object) for slot, terms in each.items()]
        else:
            tables = [read_table(each)]
        for table in tables:
            cells = [columns.texts(table, name) for name in table.columns]
            lists.append(
                TermList(tuple(map(str, table.columns)), tuple(dict.fromkeys(zip(*cells, strict=True))))
            )
    slots = [slot.casefold() for each in lists for slot in each.slots]
    if twice := {slot for slot in slots if slots.count(slot) > 1}:
        raise CfinvError(f"the slot {min(twice)!r} is in two lists")
    if not (lists and all(each.terms for each in lists)):
        raise CfinvError("a list of terms is empty")
    return lists


def fill_templates(templates: Iterable[str], fills: Fills) -> pd.DataFrame:
    """Every template, filled with every combination of the terms whose slots it has.

    A slot is written ``{name}`` or ``[NAME]``. A term takes a capital at the start of a sentence, and "a" and
    "an" before it are kept in agreement.

    Args:
        templates: Texts with slots.
        fills: A mapping from each slot to its terms, or a table whose columns are slots that change together,
            such as a name and its pronouns; or a list of those. A table's first column names its terms.

    Returns:
        A row for each text: its ``template``, counted from 0, its ``text``, and the term from each list.

    References:
        Dixon et al. (2018), Measuring and mitigating unintended bias in text classification.
    """
    lists = term_lists(fills)
    if taken := {each.name for each in lists} & {"template", "text"}:
        raise CfinvError(f"a list cannot be called {min(taken)!r}, which names a column of the result")
    owners, terms, texts = filled(templates, lists)
    named = {
        each.name: [None if own[place] < 0 else each.terms[own[place]][0] for own in terms]
        for place, each in enumerate(lists)
    }
    return pd.DataFrame({"template": owners, "text": texts, **named})


def filled(
    templates: Iterable[str], lists: list[TermList]
) -> tuple[list[int], list[tuple[int, ...]], list[str]]:
    """For each text: its template, the position of its term in each list or else -1, and the text."""
    rows: list[Any] = checked_texts(templates, "template")
    if not isinstance(rows[0], str):
        raise CfinvError("a template is a single text, not a pair")
    slots = [[slot.casefold() for slot in each.slots] for each in lists]
    known, choices = [slot for own in slots for slot in own], []
    for row, template in enumerate(rows):
        held = {(match[1] or match[2]).casefold(): match[0] for match in _SLOT.finditer(template)}
        if lacking := [written for slot, written in held.items() if slot not in known]:
            raise CfinvError(f"template {row} has {listed(lacking)}, which no list fills")
        choices.append(
            [
                range(len(each.terms)) if held.keys() & own else [-1]
                for each, own in zip(lists, slots, strict=True)
            ]
        )
    for place, each in enumerate(lists):
        if all(own[place] == [-1] for own in choices):
            raise CfinvError(f"no template has the slot {{{each.name}}} or [{each.name.upper()}]")
    if (count := sum(math.prod(map(len, own)) for own in choices)) > _MOST_TEXTS:
        raise LimitError(f"these lists make {count:,} texts, and the limit is {_MOST_TEXTS:,}; shorten them")
    owners, terms, texts = [], [], []
    for row, template in enumerate(rows):
        for chosen in product(*choices[row]):
            values = (value for each, code in zip(lists, chosen, strict=True) for value in each.terms[code])
            owners.append(row)
            terms.append(chosen)
            texts.append(_fill(template, dict(zip(known, values, strict=True))))
    return owners, terms, texts


def _fill(template: str, values: Mapping[str, str]) -> str:
    text, done = "", 0
    for match in _SLOT.finditer(template):
        text += template[done : match.start()]
        term, done = values[(match[1] or match[2]).casefold()], match.end()
        if term.islower() and _SENTENCE_START.search(text):
            term = term[0].upper() + term[1:]
        # A slot has no sound, so the article is taken to suit whatever stood there.
        stand_in = "apple" if text.lower().endswith("an ") else "pear"
        text = join(text, term, stand_in, lambda: is_english(words(template)))
    return text + template[done:]
