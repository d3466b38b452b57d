"""Keeping BLAS to one thread.

numpy, scipy and torch each bring a pool of threads that spin for a while after every call. Taking turns
between them made a penalty up to thirty times slower, so only one pool works at a time.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Like ``threadpool_limits(1, "blas")``, which takes longer than a small penalty."""
    threaded = [(library, count) for library in _blas_libraries() if (count := library.get_num_threads()) > 1]
    for library, _ in threaded:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library, count in threaded:
            library.set_num_threads(count)


@functools.cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers
