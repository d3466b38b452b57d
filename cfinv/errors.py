"""The errors that bad input raises. The command line prints them as one line and exits with status 2."""

import difflib
import importlib.util
from collections.abc import Iterable
from contextvars import ContextVar

ON_COMMAND_LINE = ContextVar("on_command_line", default=False)


class CfinvError(ValueError):
    """Input that cfinv cannot use. The message is one line that names the cause and the place."""


class LimitError(CfinvError):
    """Valid input beyond a stated limit, refused before the work starts."""


class MissingExtraError(CfinvError, ImportError):
    """An optional dependency is not installed."""


def unknown(kind: str, name: object, valid: Iterable[object]) -> CfinvError:
    """The error for a name that is not among ``valid``: it suggests the nearest and lists the rest."""
    names = [str(option) for option in valid]
    by_folded = {option.casefold(): option for option in names}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    hint = f" (did you mean {by_folded[nearest[0]]!r}?)" if nearest else ""
    return CfinvError(f"unknown {kind} {name!r}{hint}; choose from: {listed(names, 40)}")


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few of ``items``, and how many more there are."""
    names = list(map(str, items))
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def worded(in_python: str, on_command_line: str) -> str:
    """Whichever wording suits the interface in use, so that each is told its own names."""
    return on_command_line if ON_COMMAND_LINE.get() else in_python


def option(keyword: str, flag: str | None = None) -> str:
    """An option as the caller spells it: ``max_length=`` or ``--max-length``, unless ``flag`` differs."""
    return worded(f"{keyword}=", flag or f"--{keyword.replace('_', '-')}")


def require_extra(extra: str, *modules: str) -> None:
    """Raise an error that gives the install command unless all ``modules`` can be imported."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"this needs {module}; in the cfinv folder, run: pip install '.[{extra}]'"
            )


class located:
    """A context that puts ``place`` in front of the message of any CfinvError raised within."""

    def __init__(self, place: object) -> None:
        self.place = place

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, CfinvError):
            error.args = (f"{self.place}: {error}",)
