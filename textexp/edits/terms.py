"""Users' own classes of interchangeable terms, in any language."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from random import Random
from typing import Any, TypeVar

import regex

from cfinv import columns
from cfinv.errors import CfinvError, listed
from cfinv.io.tables import TableLike, read_table
from textexp.edits.editor import Editor
from textexp.words import breaks_elision, phrase_pattern, plain_spelling, substitute

Term = TypeVar("Term")
_Forms = tuple[str, ...]
_FORM_COLUMN = regex.compile(r"plural|term[_ ].+", regex.IGNORECASE)


class Terms:
    """A perturbation that replaces each term with a random other term of its class.

    Within a text a term always gets the same replacement, form for form, and two terms never get the same
    one. A word is left alone, and counted, if no other term fits: when it spells two forms that every other
    term tells apart, say. The words around a term are not inflected, so give each grammatical gender its own
    class.

    Args:
        classes: A list of terms, or {name of a class: its terms}. A term is a word or phrase, or a tuple of
            its forms, such as (singular, plural), with "" for a form that it lacks.
        english: Whether to keep "a" and "an" in agreement. By default, where the words around are English.

    Attributes:
        classes: The forms of each term of each class.
        name: What a report calls this perturbation.
    """

    name = "terms"

    def __init__(
        self,
        classes: Mapping[str, Iterable[str | tuple[str, ...]]] | Iterable[str | tuple[str, ...]],
        *,
        english: bool | None = None,
    ) -> None:
        named = classes if isinstance(classes, Mapping) else {"terms": classes}
        self.classes = {name: _checked_class(name, terms) for name, terms in named.items()}
        self._english = english
        self._owners: dict[str, tuple[_Forms, str]] = {}
        for name, terms in self.classes.items():
            for term in terms:
                for form in filter(None, term):
                    if self._owners.setdefault(plain_spelling(form), (term, name)) != (term, name):
                        raise CfinvError(f"{form!r} is listed twice; a word can belong to one term only")
        self._pattern = phrase_pattern(
            {form: None for term, _ in self._owners.values() for form in term if form}
        )

    def __repr__(self) -> str:
        return f"Terms({self.classes!r})"

    def swap(self, text: str, editor: Editor) -> str:
        """Edits one text, for ``perturb``.

        Args:
            text: The text.
            editor: Its random draws, and the record of its doubtful words.

        Returns:
            The counterfactual.
        """
        mentions = defaultdict(list)
        for match in self._pattern.finditer(text):
            if owner := self._owners.get(plain_spelling(match[0])):
                mentions[owner].append(match)
        fitting = {
            term: [
                other
                for other in self.classes[name]
                if other != term and all(_same_form(match, term, other) for match in matches)
            ]
            for (term, name), matches in mentions.items()
        }
        chosen = distinct_choices(fitting, editor.random)
        new = {
            match.start(): _same_form(match, term, chosen[term]) if term in chosen else editor.leave(match)
            for (term, _), matches in mentions.items()
            for match in matches
        }
        return substitute(text, self._pattern, lambda match: new.get(match.start()), self._english)


def read_terms(file: TableLike) -> Terms:
    """Reads classes of interchangeable terms from a table with one term in each row.

    The column ``term`` is needed. ``class`` names each term's class; without it all are of one class.
    ``plural``, and any column named like ``term_dative``, hold further forms, and may have empty cells.

    Args:
        file: Anything that ``cfinv.read_table`` takes.

    Returns:
        The perturbation.
    """
    frame = read_table(file, expected=["term"])
    term = columns.find(frame.columns, "term")
    named = [columns.find(frame.columns, "class")] if columns.has(frame.columns, "class") else []
    forms = [name for name in frame.columns if name not in (term, *named)]
    if unclear := [name for name in forms if not _FORM_COLUMN.fullmatch(str(name).strip())]:
        raise CfinvError(
            f"the table of terms has columns that may or may not hold forms of them: {listed(unclear)}; "
            f"drop them, or name each like 'term_{unclear[0]}'"
        )
    names = columns.texts(frame, named[0]) if named else ["terms"] * len(frame)
    cells = [columns.texts(frame, term), *(columns.texts(frame, name, missing="") for name in forms)]
    classes = defaultdict(list)
    for name, *row in zip(names, *cells, strict=True):
        classes[plain_spelling(name)].append(tuple(row))
    return Terms(classes)


def distinct_choices(fitting: Mapping[Term, Sequence[Term]], random: Random) -> dict[Term, Term]:
    """A random one of each term's ``fitting`` replacements, such that no two terms end up alike.

    A term for which none is left is missing from the result, and keeps its own place.
    """
    owners: dict[Term, Term] = {}
    options = {term: random.sample(others, len(others)) for term, others in fitting.items()}

    def place(term: Term, tried: set[Term]) -> bool:
        """One augmenting path of a bipartite matching."""
        for other in sorted(options[term], key=owners.__contains__):
            if other not in tried:
                tried.add(other)
                if other not in owners or place(owners[other], tried):
                    owners[other] = term
                    return True
        return False

    if staying := [term for term in fitting if not place(term, set())]:
        rest = {
            term: [other for other in others if other not in staying]
            for term, others in fitting.items()
            if term not in staying
        }
        return distinct_choices(rest, random)
    return {term: other for other, term in owners.items()}


def _same_form(match: regex.Match[str], term: _Forms, other: _Forms) -> str | None:
    """``other`` in the form that ``term`` has in ``match``, unless that is in doubt or does not fit there."""
    written = plain_spelling(match[0])
    new, *rivals = {
        theirs for ours, theirs in zip(term, other, strict=True) if plain_spelling(ours) == written
    }
    return None if rivals or not new or breaks_elision(match, new) else new


def _checked_class(name: str, terms: Any) -> tuple[_Forms, ...]:
    if isinstance(terms, str) or not isinstance(terms, Iterable):
        raise CfinvError(f"expected a list of terms, got {terms!r:.60}")
    checked = []
    for term in terms:
        if isinstance(term, list):
            raise CfinvError(
                f"{term!r:.60} may be a class or the forms of one term; "
                "give classes as {name: terms}, and forms as a tuple"
            )
        forms = term if isinstance(term, tuple) else (term,)
        if not all(isinstance(form, str) for form in forms) or not "".join(forms).strip():
            raise CfinvError(f"the class {name!r} holds {term!r:.60}, which is no word or phrase")
        checked.append(tuple(form.strip() for form in forms))
    if len({len(forms) for forms in checked}) > 1:
        raise CfinvError(f'the terms of {name!r} differ in their number of forms; write "" for a missing one')
    if len(set(checked)) < 2:
        raise CfinvError(f"the class {name!r} needs two terms or more, to put one in another's place")
    return tuple(dict.fromkeys(checked))
