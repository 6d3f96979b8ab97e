"""C's `restrict` for compiled functions. Unlike `jit`, this module does not import numba."""

from collections.abc import Callable
from typing import Any

NO_ALIAS_FUNCTIONS: set[Callable[..., Any]] = set()


def assume_no_alias[Function: Callable[..., Any]](function: Function) -> Function:
    """Declare that an element written through one array argument is accessed through no other one.

    The arrays in a tuple count as separate arguments. LLVM then omits the overlap check and the scalar
    fallback of each vectorised loop. It applies to built-in functions only, and nothing checks it: a call
    that violates it has an undefined result.
    """
    NO_ALIAS_FUNCTIONS.add(function)
    return function
