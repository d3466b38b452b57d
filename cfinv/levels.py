"""The one coder of categorical variables: any coding of Y or Z as codes, names and a mask of unknowns.

Spellings that can only mean one level are merged, and the merges are listed. Values that could be read in two
ways are refused, unless they come as a pandas Categorical, which declares them to be levels.
"""

import contextlib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfinv.errors import CfinvError, listed, option, unknown, worded

TRUTHS = dict.fromkeys(("0", "no", "n", "false", "f"), 0) | dict.fromkeys(("1", "yes", "y", "true", "t"), 1)

_MISSING = frozenset({"", "n/a", "#n/a", "nan", "<na>", ".", "?"})
_MISSING_OR_NAME = frozenset({"na", "null"})
_STRAY_MARKS = re.compile(r"""(?<=\w)[.,;:!]+$|^["'](?=.+["']$)|(?<=\w)["']$""")
_PLAIN_NUMBER = re.compile(r"^\+|^-(?=0\.?0*$)|\.0*$")
_CODE = re.compile(r"(?!no$|ok$)\w\w?|((\w)\2+)+")  # in Aa, M or aabb, case may carry meaning
_REGION = re.compile(r"[A-Z]{2,5}")
_WIDEST_RANGE = 1000
_STRAY_RATIO = 20


@dataclass(frozen=True, eq=False)
class Levels:
    """A categorical variable: row i has the level ``names[codes[i]]``, or is unknown where its code is -1.

    Attributes:
        column: What the variable is called.
        codes: Each row's level.
        names: Numbers by size, no before yes, and other names in alphabetical order.
        merged: Each spelling that was read as another level's name, or as unknown (None).
        is_declared: The values came as a Categorical, so each is meant as a level.
    """

    column: str
    codes: NDArray[np.int64]
    names: tuple[str, ...]
    merged: Mapping[str, str | None] = field(default_factory=dict)
    is_declared: bool = False

    @classmethod
    def of(cls, names: Iterable[str]) -> "Levels":
        """Levels without rows, in which to ``find`` a name."""
        return cls("", np.zeros(0, np.int64), tuple(names))

    @property
    def known(self) -> NDArray[np.bool_]:
        """Which rows have a level."""
        return self.codes >= 0

    @property
    def numbers(self) -> list[int | Fraction] | None:
        """The exact number that each level spells, with no and yes as 0 and 1; None if one is a name."""
        keys = [key(name) for name in self.names]
        if answers := truths(keys):
            return [*answers]
        if any(_number(each) is None for each in keys):
            return None
        return [Fraction(each) if "." in each else int(each) for each in keys]

    @property
    def notes(self) -> list[str]:
        """A sentence that lists the merges, if there were any."""
        merges = [f"{old!r} as {'unknown' if new is None else repr(new)}" for old, new in self.merged.items()]
        return [f"In {self.column!r}, read {listed(merges, 40)}."] if merges else []

    def take(self, rows: np.ndarray) -> "Levels":
        """Some of the rows, with the same levels."""
        return replace(self, codes=self.codes[rows])

    def find(self, label: object) -> int | None:
        """The code of the level that ``label`` spells, or None."""
        keys, wanted = [key(name) for name in self.names], key(label)
        if str(label) in self.names:
            return self.names.index(str(label))
        if keys.count(wanted) == 1:
            return keys.index(wanted)
        answers = truths(keys) or []
        return answers.index(TRUTHS[wanted]) if TRUTHS.get(wanted) in answers else None

    def code(self, label: object) -> int:
        """The code of the level that ``label`` spells."""
        if (code := self.find(label)) is None:
            raise unknown(f"level of {self.column!r}", label, self.names)
        return code

    def positive(self, chosen: object, choice: str) -> int:
        """The code of ``chosen``, or else of the level 1, yes or true. ``choice`` is how users choose."""
        if chosen is not None:
            return self.code(chosen)
        if 1 not in (answers := truths(self.names) or []):
            raise CfinvError(
                f"column {self.column!r} has the levels {listed(self.names)}; say which one with {choice}"
            )
        return answers.index(1)


def read_levels(values: Any, name: str, *, partial: bool = False, is_label: bool = False) -> Levels:
    """Codes any array, list, tensor or Series, of any shape. None, NaN and empty cells are unknown.

    Args:
        values: The variable. ``Levels`` are passed through.
        name: What errors and notes call it.
        partial: Negative numbers mean unknown. Otherwise they are levels like any other.
        is_label: The variable is Y, where "NA" is not taken for a region's code.

    Returns:
        The levels, with ``codes`` in the shape of ``values``.
    """
    if isinstance(values, Levels):
        return values
    is_declared = hasattr(getattr(values, "dtype", None), "categories")
    array = values if getattr(getattr(values, "dtype", None), "kind", "") == "O" else to_numpy(values)
    is_whole = array.dtype.kind in "iu" and array.size and not is_declared
    if is_whole and int(array.max()) - int(array.min()) < _WIDEST_RANGE:
        return _whole_numbers(array.astype(np.int64, copy=False), name, partial)  # a training step's path
    if array.dtype.kind in "biuf":
        distinct, inverse = np.unique(array, return_inverse=True)
    else:
        import pandas as pd

        try:
            inverse, distinct = pd.factorize(array if array.ndim == 1 else np.ravel(array))
        except TypeError:
            raise CfinvError(f"{name!r} holds lists, but each row needs one value") from None
    cells = [" ".join(str(value).split()) if value == value else "" for value in distinct.tolist()] + [""]
    uses = Counter[str]()
    for cell, count in zip(cells, np.bincount(inverse.ravel() % len(cells)).tolist(), strict=False):
        uses[cell] += count
    groups = _grouped(uses, name, partial, is_declared, is_label)
    names = tuple(plain_name(spellings[0]) for spellings in groups)
    code_of = {spelling: code for code, spellings in enumerate(groups) for spelling in spellings}
    read = {cell: names[code_of[cell]] if cell in code_of else None for cell in uses if cell}
    is_written = array.dtype.kind not in "biuf"
    merged = {old: new for old, new in read.items() if is_written and _is_merged(old, new, groups, code_of)}
    codes = np.array([code_of.get(cell, -1) for cell in cells], np.int64)[inverse].reshape(array.shape)
    return Levels(name, codes, names, merged, is_declared)


def crossed(parts: Sequence[Levels]) -> Levels:
    """The combinations of several variables that occur. A row is unknown if any of its parts is."""
    if len(parts) == 1:
        return parts[0]
    import pandas as pd

    known = np.all([part.known for part in parts], axis=0)
    codes = np.where(known, 0, -1)
    for part in parts:
        codes[known], seen = pd.factorize(codes[known] * len(part.names) + part.codes[known], sort=True)
    rows = np.zeros(len(seen), int)
    rows[codes[known]] = np.flatnonzero(known)
    names = tuple(" / ".join(part.names[part.codes[row]] for part in parts) for row in rows)
    return Levels(" / ".join(part.column for part in parts), codes, names)


def refuse_placeholder(y: Levels) -> None:
    """Refuses a negative label beside 0, 1, ..., which many data sets give to rows without a label."""
    numbers = [] if y.is_declared else y.numbers or []
    if len(numbers) > 2 and numbers[0] < 0 and numbers[1:] == list(range(len(numbers) - 1)):
        raise _two_readings(y.column, y.names[0])


def check_same_rows(**named: Any) -> None:
    """Refuses pandas objects that hold the same rows in different orders, since rows are read by position."""
    indexed = [(name, values.index) for name, values in named.items() if hasattr(values, "iloc")]
    for (first, a), (second, b) in combinations(indexed, 2):
        if len(a) == len(b) and not a.equals(b) and a.isin(b).all() and b.isin(a).all():
            raise CfinvError(
                f"{first} and {second} have the same index in different orders; align them with "
                f"{second}.loc[{first}.index], or pass arrays if their rows match by position"
            )


def to_numpy(values: Any) -> np.ndarray:
    """Any array, list, Series or tensor as a numpy array. Torch is not imported to find out which."""
    if hasattr(values, "requires_grad"):
        values = values.detach().cpu()  # first, since some devices have no float64
        return (values.double() if values.is_floating_point() else values).numpy()
    array = np.asarray(values)
    # numpy would spell a NaN in a list of names "nan".
    return np.asarray(values, dtype=object) if array.dtype.kind == "U" and array is not values else array


def fold(text: object) -> str:
    """A name or word without the differences that people do not mean: case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(text)).casefold().replace("\u2019", "'").split())


def key(label: object) -> str:
    """One spelling for each level, so that 1, 1.0 and " 1" agree, as do "Poor" and "poor."."""
    folded = _STRAY_MARKS.sub("", fold(label))
    number = _number(folded)
    return folded if number is None else f"{(number + 0).normalize():f}"


def truths(names: Iterable[object]) -> list[int] | None:
    """0 or 1 for each yes/no answer, or None if they are names. Among T, F and N, the N is no "no"."""
    keys = list(map(key, names))
    letters = set(keys) & {"y", "n", "t", "f"}
    if (len(letters) > 1 and letters not in ({"y", "n"}, {"t", "f"}, {"y", "n", "t", "f"})) or not set(
        keys
    ) <= TRUTHS.keys():
        return None
    return [TRUTHS[each] for each in keys]


def _whole_numbers(array: np.ndarray, name: str, partial: bool) -> Levels:
    least = int(array.min())
    occurs = np.bincount(array.ravel() - least) > 0
    occurs[: max(-least, 0) * partial] = False
    names = tuple(str(offset + least) for offset in np.flatnonzero(occurs).tolist())
    return Levels(name, (occurs.cumsum() - 1)[array - least], names)


def _grouped(
    uses: Counter[str], name: str, partial: bool, is_declared: bool, is_label: bool
) -> list[list[str]]:
    """The spellings of each level in order, the commonest first. Those of unknowns are left out."""
    spellings = defaultdict(list)
    for cell, _ in uses.most_common():
        spellings[key(cell)].append(cell)
    keys = [each for each in spellings if each not in _MISSING | _MISSING_OR_NAME]
    if answers := truths(keys):
        by_answer = [[cell for cell, _ in uses.most_common() if TRUTHS.get(key(cell)) == a] for a in (0, 1)]
        return [cells for answer, cells in enumerate(by_answer) if answer in answers]
    if keys and all(_number(each) is not None for each in keys):
        keys = sorted((each for each in keys if not (partial and each[0] == "-")), key=Decimal)
    else:
        are_regions = not is_label and all(_REGION.fullmatch(spellings[each][0]) for each in keys)
        for mark in sorted(_MISSING_OR_NAME & spellings.keys()) if keys else ():
            if not (is_declared or (are_regions and spellings[mark] == ["NA"])):
                raise _two_readings(name, spellings[mark][0])
            keys.append(mark)
        keys.sort()
        if not is_declared:
            _refuse_strays({each: sum(uses[cell] for cell in spellings[each]) for each in keys}, name)
    groups = []
    for cells in (spellings[each] for each in keys):
        twins = next((pair for pair in combinations(cells, 2) if _may_differ(*pair)), None)
        if twins and not is_declared:
            raise _two_readings(name, *twins)
        apart = [
            [cell for cell in cells if plain_name(cell) == own] for own in sorted(set(map(plain_name, cells)))
        ]
        groups += apart if twins else [cells]
    return groups


def _may_differ(first: str, second: str) -> bool:
    """Whether two spellings of one key may yet be two levels, as 007 and 7 or the genotypes Aa and aa."""
    if _number(key(first)) is not None:
        return len({_PLAIN_NUMBER.sub("", _STRAY_MARKS.sub("", fold(cell))) for cell in (first, second)}) > 1
    runs = (re.findall(r"[^\W\d_]+", unicodedata.normalize("NFKC", cell)) for cell in (first, second))
    differing = [a.casefold() for a, b in zip(*runs, strict=False) if a != b]
    return bool(differing) and all(map(_CODE.fullmatch, differing))


def _refuse_strays(uses: Mapping[str, int], name: str) -> None:
    """A rare name that is one slip of the keyboard from a far commoner one may be that one."""

    def slips(text: str) -> set[str]:
        return {text} | {text[:at] + text[at + 1 :] for at in range(len(text))}

    common = {slip: text for text, count in uses.items() if count >= _STRAY_RATIO for slip in slips(text)}
    for text in (text for text, count in uses.items() if count < _STRAY_RATIO and len(text) < 100):
        for twin in {common[slip] for slip in slips(text) & common.keys()}:
            differing = "".join(set(twin.split()) - set(text.split()))
            is_word = len(differing) > 3 and not re.search(r"[\d_]", differing)
            if is_word and uses[twin] >= _STRAY_RATIO * uses[text]:
                raise _two_readings(name, text, twin)


def _two_readings(name: str, value: str, twin: str | None = None) -> CfinvError:
    keep = worded(
        f"pass it as a pandas Categorical, or use TableFile(categorical=[{name!r}])",
        f"pass {option('categorical')} {name!r}",
    )
    if twin is not None:
        return CfinvError(
            f"column {name!r} holds {value!r} and {twin!r}, which may be one level or two; "
            f"if they are one, spell them alike, and if they are two, {keep}"
        )
    drop = worded(
        f"replace it with None, or use TableFile(missing={{{name!r}: [{value!r}]}})",
        f"pass {option('missing')} {f'{name}={value}'!r}",
    )
    return CfinvError(
        f"column {name!r} holds {value!r}, which may mean unknown or be a level; "
        f"if it means unknown, {drop}, and if it is a level, {keep}"
    )


def _is_merged(old: str, new: str | None, groups: list[list[str]], code_of: Mapping[str, int]) -> bool:
    return new is None or (old != new and len(groups[code_of[old]]) > 1)


def plain_name(spelling: str) -> str:
    """A whole number in its shortest form, unless it is written as a code may be, such as 007."""
    return key(spelling) if re.fullmatch(r"[+-]?(0|[1-9]\d*)(\.0*)?", spelling) else spelling


def _number(label: str) -> Decimal | None:
    with contextlib.suppress(InvalidOperation):
        number = Decimal(label)
        if number.is_finite() and abs(number.adjusted()) < 25 and "_" not in label:
            return number
    return None
