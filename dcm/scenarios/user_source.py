"""Locates the source of user code: all code outside dcm, the standard library and installed packages."""

import ast
import importlib.util
import inspect
import os
import site
import symtable
import sys
import sysconfig
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from pathlib import Path
from typing import Any

_LIBRARY_DIRECTORIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "platstdlib", "purelib", "platlib")),
    *site.getsitepackages(),
    site.getusersitepackages(),
)
_LIBRARY_PACKAGES = {"dcm", "chain", *sys.builtin_module_names}

_loaded_sources: dict[Path, tuple[ModuleSpec, bytes]] = {}


def is_user_module(module_name: object) -> bool:
    if str(module_name).partition(".")[0] in _LIBRARY_PACKAGES:
        return False
    file = getattr(sys.modules.get(str(module_name)), "__file__", None) or ""
    return module_name == "__main__" or not file.startswith(_LIBRARY_DIRECTORIES)


@contextmanager
def record_loaded_sources() -> Iterator[None]:
    """Keep the source of each user module that the body imports: Python does not load an edited one again."""
    earlier_names = set(sys.modules)
    yield
    for name in filter(is_user_module, sys.modules.keys() - earlier_names):
        if (spec := getattr(sys.modules[name], "__spec__", None)) and spec.has_location:
            with suppress(OSError):
                _loaded_sources[Path(spec.origin).resolve()] = spec, Path(spec.origin).read_bytes()


def read_loaded_source(file: Path) -> bytes:
    """The recorded source of `file` while that version is the loaded one, and otherwise its content."""
    spec, source = _loaded_sources.get(file.resolve(), (None, b""))
    is_loaded = spec and getattr(sys.modules.get(spec.name), "__spec__", None) is spec
    return source if is_loaded else file.read_bytes()


def read_definition(definition: Any) -> str:
    """Return the source of a function or class, with its decorators. Raises OSError or TypeError."""
    # By its code object, since getsource would follow functools.wraps to the wrapped function.
    return textwrap.dedent(inspect.getsource(getattr(definition, "__code__", definition)))


def is_modified_since_startup(file: Path) -> bool:
    """Return whether `file` may differ from the version that this process loaded.

    This matters only on Linux, where cell processes are forked and inherit the loaded version.
    """
    if sys.platform != "linux":
        return False
    try:
        # Field 22 of proc_pid_stat(5) is the start time in clock ticks since boot, rounded down.
        start_ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19]) + 1
        process_age = time.clock_gettime(time.CLOCK_BOOTTIME) - start_ticks / os.sysconf("SC_CLK_TCK")
        return file.stat().st_ctime > time.time() - process_age
    except OSError:
        return True


def read_imported_sources(
    tree: ast.AST, importing_file: Path, read_source: Callable[[Path], bytes]
) -> dict[Path, bytes]:
    """Return the user files that `tree` imports, directly or indirectly, in breadth-first order."""
    sources: dict[Path, bytes] = {}
    visited_files, queue = {importing_file.resolve()}, [(tree, importing_file)]
    for current_tree, current_file in queue:
        for file in _find_imported_files(current_tree, current_file):
            if file.resolve() not in visited_files:
                visited_files.add(file.resolve())
                sources[file] = read_source(file)
                with suppress(SyntaxError, ValueError):  # an extension module has no imports to follow
                    queue.append((ast.parse(sources[file]), file))
    return sources


def _find_imported_files(tree: ast.AST, importing_file: Path) -> Iterator[Path]:
    """Yield the user files that the import statements in `tree` load. Nothing is imported."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from _resolve_absolute_import(alias.name.split("."))
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                parts = [*(node.module.split(".") if node.module else ()), alias.name]
                if node.level:
                    packages = importing_file.parents[node.level - 1 : node.level]
                    yield from _find_package_files(packages, parts)
                else:
                    yield from _resolve_absolute_import(parts)


def _resolve_absolute_import(parts: Sequence[str]) -> Iterator[Path]:
    if parts[0] in _LIBRARY_PACKAGES:
        return
    try:
        spec = importlib.util.find_spec(parts[0])  # a dotted name would import its parent packages
    except ImportError, ValueError:
        return
    if spec and spec.submodule_search_locations:
        locations = spec.submodule_search_locations
        packages = [Path(location) for location in locations if not location.startswith(_LIBRARY_DIRECTORIES)]
        yield from _find_package_files(packages, parts[1:])
    elif spec and spec.has_location and spec.origin and not spec.origin.startswith(_LIBRARY_DIRECTORIES):
        yield Path(spec.origin)


def _find_package_files(packages: Iterable[Path], parts: Sequence[str]) -> Iterator[Path]:
    """Yield the files along the dotted name `parts` inside each package directory."""
    for package in packages:
        candidates = [package / "__init__.py"]
        for part in parts:
            package = package / part
            candidates += [package / "__init__.py", package.with_name(f"{part}.py")]
        yield from filter(Path.is_file, candidates)


def find_global_names(source: str) -> list[str]:
    """Return the global names that `source` uses in any scope, except those that it only defines."""
    scopes = [symtable.symtable(source, "", "exec")]
    for scope in scopes:
        scopes += scope.get_children()
    symbols = (symbol for scope in scopes for symbol in scope.get_symbols())
    names = (
        symbol.get_name()
        for symbol in symbols
        if symbol.is_declared_global() or (symbol.is_global() and symbol.is_referenced())
    )
    return list(dict.fromkeys(names))
