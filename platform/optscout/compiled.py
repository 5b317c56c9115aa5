"""The decorator for Numba kernels.

A cached kernel is not rebuilt when a kernel that it calls changes in another file, so kernels that
call each other share a file.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(*, reorder: bool = False) -> Callable[[Function], Function]:
    """Compile on first call, and cache on disk wherever Numba finds a writable place.

    `reorder` lets sums be regrouped and fused, which vectorises them. NaN and infinity keep their
    meaning either way, and division by zero follows NumPy.
    """
    options = {"fastmath": {"reassoc", "contract"} if reorder else False, "error_model": "numpy"}

    def compile_(function: Function) -> Function:
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        except RuntimeError:  # Neither the install nor the home folder is writable.
            return cast(Function, numba.njit(**options)(function))

    return compile_
