"""Compiles plain functions, and the plain functions that they call, with numba.

Importing numba is slow, so import this module inside the function that needs it.

Built-in code is cached on disk (see `cache_key`). Any other code is compiled again on every request, because
numba freezes the global variables that a function reads and no digest can tell when these have changed.
"""

import logging
import threading
from collections.abc import Callable, Hashable
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NamedTuple, override

import numba
import numpy as np
from numba.core import event, types
from numba.core.compiler import Compiler
from numba.core.registry import cpu_target
from numba.extending import register_jitable, typeof_impl

from dcm.numerics.aliasing import NO_ALIAS_FUNCTIONS
from dcm.numerics.cache_key import compute_cache_key, is_builtin

logger = logging.getLogger(__name__)

_LIBRARIES = ("numba", "numpy", "scipy")
_COMMON_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
# Reference counting (`_nrt`) would cost built-in callees more than their arithmetic, so they cannot allocate.
_BUILTIN_CALLEE_OPTIONS = _COMMON_OPTIONS | {"forceinline": True, "_nrt": False, "boundscheck": False}
_USER_CALLEE_OPTIONS: dict[str, Any] = _COMMON_OPTIONS | {
    "_nrt": True,
    "boundscheck": True,
    "no_cpython_wrapper": True,
}

_lock = threading.RLock()
_builtin_dispatchers: dict[str, Any] = {}
"""By cache key."""
_entry_points: dict[Hashable, Any] = {}
"""By function and argument types."""


class _Compilation(NamedTuple):
    is_builtin: bool
    user_callees: dict[FunctionType, Any]  # their dispatchers, which no other compilation reuses


_current_compilation: ContextVar[_Compilation | None] = ContextVar("current_compilation", default=None)


def compile_function(function: Callable[..., Any], *example_arguments: Any) -> Any:
    """Compile a function for the types of `example_arguments`. The result does not check argument types."""
    key = function, _describe_type(example_arguments)
    if key not in _entry_points:
        if not is_builtin(function):
            raise TypeError(f"function {function!r} is not defined in one of cache_key.COMPILED_PACKAGES")
        argument_types = tuple(map(numba.typeof, example_arguments))
        _entry_points[key] = get_entry_point(compile_signature(function, argument_types, "the data source"))
    return _entry_points[key]


def _describe_type(value: Any) -> Hashable:
    """Return what determines the numba type. `numba.typeof` takes longer than a Newton step on 1,000 rows."""
    if isinstance(value, np.ndarray):
        return (
            value.dtype,
            value.ndim,
            value.flags.c_contiguous,
            value.flags.f_contiguous,
            value.flags.writeable,
        )
    if isinstance(value, tuple):
        return type(value), *map(_describe_type, value)
    infer_type: Callable[[Any], Hashable] = numba.typeof
    return infer_type(value)


def get_entry_point(dispatcher: Any) -> Any:
    """Bypass numba's dispatch on argument types, which takes longer than one round of a node."""
    return dispatcher.get_overload(dispatcher.signatures[0])


def compile_signature(function: Any, signature: Any, description: str, **options: Any) -> Any:
    """Return a dispatcher for one signature. `description` is logged on a cache miss; `options` are numba's.

    The function may be a closure over module-level functions and over constants with an exact `repr`.
    """
    options |= _COMMON_OPTIONS | {"nogil": True}
    key = compute_cache_key(function, (signature, options), numba.__version__)
    with _lock:
        if key is None:
            notice = f"compiling {description}; user code is not cached"
            return _compile_dispatcher(numba.njit(**options)(function), signature, notice, is_builtin=False)
        if key not in _builtin_dispatchers:
            _builtin_dispatchers[key] = _compile_cached(function, signature, key, description, options)
        return _builtin_dispatchers[key]


def _compile_cached(
    function: Any, signature: Any, key: str, description: str, options: dict[str, Any]
) -> Any:
    # numba names cache files and symbols after __qualname__, so a renamed copy gives each key its own.
    renamed = FunctionType(function.__code__, function.__globals__, closure=function.__closure__)
    renamed.__qualname__ = f"{function.__name__}_{key[:16]}"
    try:
        dispatcher = numba.njit(cache=True, **options)(renamed)
        notice = f"compiling {description}; later runs load it from the cache"
    except RuntimeError:  # no cache directory is writable
        dispatcher = numba.njit(**options)(renamed)
        notice = f"compiling {description}; set NUMBA_CACHE_DIR to a writable directory to cache the result"
    return _compile_dispatcher(dispatcher, signature, notice, is_builtin=True)


def _compile_dispatcher(dispatcher: Any, signature: Any, notice: str, *, is_builtin: bool) -> Any:
    with (
        event.install_listener("numba:compile", _CompileListener(notice)),
        _current_compilation.set(_Compilation(is_builtin, {})),
    ):
        dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


@typeof_impl.register(FunctionType)
def _infer_function_type(function: FunctionType, context: Any) -> Any:
    """Make an undecorated function callable from compiled code when numba's type inference reaches it.

    Returning None defers to the functions that are registered with numba. The hook is inactive outside of
    this module's compilations, so it does not affect an application's own use of numba.
    """
    compilation = _current_compilation.get()
    if compilation is None or _has_numba_type(function):
        return typeof_impl.dispatch(object)(function, context)
    if is_builtin(function):
        register: Any = register_jitable
        pipeline_class = _NoAliasCompiler if function in NO_ALIAS_FUNCTIONS else Compiler
        register(**_BUILTIN_CALLEE_OPTIONS, pipeline_class=pipeline_class)(function)
        cpu_target.typing_context.refresh()
        return None
    if compilation.is_builtin or _is_library_function(function):
        return None  # a compile error; the cache key of built-in code would not cover this function
    if function not in compilation.user_callees:
        compilation.user_callees[function] = numba.njit(**_USER_CALLEE_OPTIONS)(function)
    return types.Dispatcher(compilation.user_callees[function])


def _has_numba_type(function: FunctionType) -> bool:
    with _current_compilation.set(None):
        try:
            cpu_target.typing_context.resolve_value_type(function)
        except ValueError:
            return False
    return True


def _is_library_function(function: FunctionType) -> bool:
    return str(function.__globals__.get("__name__")).partition(".")[0] in _LIBRARIES


class _NoAliasCompiler(Compiler):
    """Sets numba's `noalias` flag, for which `njit` has no option."""

    @override
    def define_pipelines(self) -> Any:
        self.state.flags.noalias = True
        return super().define_pipelines()  # type: ignore[no-untyped-call]


class _CompileListener(event.Listener):
    """Logs a notice once. numba emits the event only on a cache miss."""

    def __init__(self, notice: str) -> None:
        self._notice: str | None = notice

    @override
    def on_start(self, event: Any) -> None:
        if self._notice:
            logger.warning(self._notice)
        self._notice = None

    @override
    def on_end(self, event: Any) -> None:
        return
