"""Making a counterexample small: fewest variables, then values, then edges, then the simplest fractions."""

import itertools
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from scm.theory.search.candidates import Draft, Rows

_SIMPLE_WEIGHTS = (1, 2, 3)
_SIMPLE_CHANCES = (Fraction(1), Fraction(0), Fraction(1, 2))


def complexity(draft: Draft) -> tuple[Any, ...]:
    """Smaller is simpler. The last entry prefers tables that read as plain formulas."""
    names = [*draft.noise, *draft.tables]
    chances = [
        *itertools.chain(*draft.noise.values()),
        *(() if draft.selection is None else draft.selection.flat),
    ]
    return (
        len(names) + (draft.selection is not None),
        sum(map(draft.size, names)),
        sum(len(rows.parents) for rows in draft.tables.values())
        + (draft.confounder is not None)
        + len(draft.x),
        sum(chance.denominator for chance in chances),
        [rows.table.ravel().tolist() for rows in draft.tables.values()],
    )


def shrink(draft: Draft, still_fails: Callable[[Draft], bool]) -> Iterator[Draft]:
    """Ever simpler drafts that still fail, until no single edit gives another."""
    draft = draft.tidy()
    while True:
        yield draft
        bar = complexity(draft)
        edits = (edit.tidy() for edit in _edits(draft))
        simpler = next((edit for edit in edits if complexity(edit) < bar and still_fails(edit)), None)
        if simpler is None:
            return
        draft = simpler


def _edits(draft: Draft) -> Iterator[Draft]:
    """Large edits first."""
    if draft.selection is not None:
        yield draft.but(selection=None)
    if draft.confounder:
        yield draft.but(confounder=None, family="selection")
    if len(draft.x) > 1:
        yield from (draft.but(x=tuple(other for other in draft.x if other != name)) for name in draft.x)
    for edit in (_fewer_causes, _fewer_values, _simpler_chances, _simpler_tables):
        yield from edit(draft)


def _with_table(draft: Draft, name: str, parents: tuple[str, ...], table: np.ndarray) -> Draft:
    return draft.but(tables={**draft.tables, name: Rows(parents, table)})


def _simple_laws(size: int) -> Iterator[tuple[Fraction, ...]]:
    for weights in sorted(itertools.product(_SIMPLE_WEIGHTS, repeat=size), key=sum)[:12]:
        yield tuple(Fraction(weight, sum(weights)) for weight in weights)


def _fewer_causes(draft: Draft) -> Iterator[Draft]:
    for name, (parents, table) in draft.tables.items():
        others = {other: rows for other, rows in draft.tables.items() if other != name}
        for law in itertools.islice(_simple_laws(draft.size(name)), 3):
            yield draft.but(noise={**draft.noise, name: law}, tables=others)
        for axis in range(len(parents)):
            rest = parents[:axis] + parents[axis + 1 :]
            for value in range(table.shape[axis]):
                yield _with_table(draft, name, rest, np.asarray(table.take(value, axis)))
            copy = np.arange(table.shape[axis])
            yield _with_table(draft, name, parents[axis : axis + 1], copy.clip(max=table.max()))


def _fewer_values(draft: Draft) -> Iterator[Draft]:
    for name, law in draft.noise.items():
        for dropped in range(len(law)) if len(law) > 1 else ():
            kept = [value for value in range(len(law)) if value != dropped]
            smaller = tuple(law[value] / (1 - law[dropped]) for value in kept)
            yield draft.but(noise={**draft.noise, name: smaller}).keeping(name, kept)
    for name, (parents, table) in draft.tables.items():
        for old, new in itertools.permutations(range(draft.size(name)), 2):
            yield _with_table(draft, name, parents, np.where(table == old, new, table))


def _simpler_chances(draft: Draft) -> Iterator[Draft]:
    for name, law in draft.noise.items():
        yield from (draft.but(noise={**draft.noise, name: simple}) for simple in _simple_laws(len(law)))
    if draft.selection is not None:
        for cell, chance in itertools.product(np.ndindex(draft.selection.shape), _SIMPLE_CHANCES):
            selection = draft.selection.copy()
            selection[cell] = chance
            yield draft.but(selection=selection)


def _simpler_tables(draft: Draft) -> Iterator[Draft]:
    for name in (*draft.noise, *draft.tables):
        for first, second in itertools.combinations(range(draft.size(name)), 2):
            order = np.arange(draft.size(name))
            order[[first, second]] = second, first
            if name in draft.noise:
                swapped = draft.but(
                    noise={**draft.noise, name: tuple(draft.noise[name][value] for value in order)}
                )
            else:
                swapped = _with_table(
                    draft, name, draft.tables[name].parents, order[draft.tables[name].table]
                )
            yield swapped.keeping(name, order)
    for name, (parents, table) in draft.tables.items():
        for row in np.ndindex(table.shape):
            for value in set(range(draft.size(name))) - {table[row]}:
                edited = table.copy()
                edited[row] = value
                yield _with_table(draft, name, parents, edited)
