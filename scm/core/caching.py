"""Remembering something about an object without storing it on the object, or keeping the object alive."""

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


def once_per_object(compute: Callable[[Any], T]) -> Callable[[Any], T]:
    """Like ``functools.cache``, but an entry goes when its argument does. It must not refer to that."""
    known: weakref.WeakKeyDictionary[Any, T] = weakref.WeakKeyDictionary()

    def cached(owner: Any) -> T:
        if (found := known.get(owner)) is None:
            found = known[owner] = compute(owner)
        return found

    return cached
