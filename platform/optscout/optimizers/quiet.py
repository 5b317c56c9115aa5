"""Keeps a search and the process's settings apart: warnings, floating-point errors and BLAS."""

import os
import warnings
from contextlib import suppress
from contextvars import ContextVar
from functools import cached_property
from threading import Lock
from typing import Any, cast

import numpy as np

_QUIET = ContextVar("quiet", default=False)


class _WhileQuiet(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return _QUIET.get()


class OptimizerWarning(Warning, metaclass=_WhileQuiet):
    """To a filter, any warning that is raised within `Quiet`."""


_FILTER = ("ignore", None, OptimizerWarning, None, 0)


class Quiet:
    """Silences one thread. It may be left and entered again around a call of the user's code.

    `warnings.catch_warnings` would silence every thread, and two that overlap restore each other's
    filters. So one filter is added and taken out again, and it matches only where it was asked for.
    """

    def __enter__(self) -> None:
        self._filters = cast("list[Any]", warnings.filters)
        self._filters.insert(0, _FILTER)
        self._token = _QUIET.set(True)
        self._errors = np.errstate(all="ignore")
        self._errors.__enter__()

    def __exit__(self, *_: object) -> None:
        self._errors.__exit__(None, None, None)
        _QUIET.reset(self._token)
        with suppress(ValueError):  # Another thread has reset the filters.
            self._filters.remove(_FILTER)


class _OneThread:
    """One BLAS thread while a search computes, since their number changes how sums are rounded.

    A journal then replays under any setting. The setting belongs to the whole process, so the first
    search to begin lowers it and the last to end restores it.
    """

    def __init__(self) -> None:
        self._lowered: list[tuple[Any, int]] = []
        self.reset()

    def reset(self) -> None:
        """A forked process has none of the searches that its parent's threads were running."""
        self._lock, self._searches = Lock(), 0

    @cached_property
    def _libraries(self) -> Any:
        import scipy.linalg  # noqa: F401  Loads SciPy's own BLAS, so that it is found.
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController().select(user_api="blas").lib_controllers

    def __enter__(self) -> None:
        with self._lock:
            self._searches += 1
            for library in self._libraries:
                if (threads := library.num_threads or 1) > 1:
                    self._lowered.append((library, threads))
                    library.set_num_threads(1)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._searches -= 1
            while self._lowered and not self._searches:
                library, threads = self._lowered.pop()
                library.set_num_threads(threads)


ONE_THREAD = _OneThread()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=ONE_THREAD.reset)
