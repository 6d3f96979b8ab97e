"""Which functions may have their machine code cached on disk, and under which key.

numba invalidates a cache entry when the function's own file changes, but not when a callee or an imported
constant does. The key therefore covers the source of every package that contains compiled code.
"""

import hashlib
import sys
from pathlib import Path
from types import FunctionType

import numpy as np

COMPILED_PACKAGES = ("numerics", "regression", "diffusion")
"""The subpackages of dcm whose functions and constants built-in compiled code may use."""


def compute_source_digest(package_directory: Path) -> str:
    digest = hashlib.sha256()
    for package in COMPILED_PACKAGES:
        for path in sorted((package_directory / package).rglob("*.py")):
            digest.update(path.relative_to(package_directory).as_posix().encode())
            digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


# Computed on import, so that it describes the loaded code even if the files are replaced later.
SOURCE_DIGEST = compute_source_digest(Path(__file__).parents[1])


def is_builtin(function: object) -> bool:
    """Whether `SOURCE_DIGEST` covers the function. `__module__` would not tell: functools.wraps copies it."""
    if not isinstance(function, FunctionType):
        return False
    module_name = function.__globals__.get("__name__")
    return f"{module_name}.".startswith(tuple(f"dcm.{package}." for package in COMPILED_PACKAGES))


def compute_cache_key(function: FunctionType, signature: object, numba_version: str) -> str | None:
    """Return None unless the function, and every function in its closure, is built in."""
    values = [function, *(cell.cell_contents for cell in function.__closure__ or ())]
    if not all(is_builtin(value) for value in values if callable(value)):
        return None
    descriptions = [
        f"{value.__module__}.{value.__qualname__}" if callable(value) else value for value in values
    ]
    versions = sys.version_info[:3], np.__version__, numba_version
    return hashlib.sha256(repr((SOURCE_DIGEST, versions, descriptions, str(signature))).encode()).hexdigest()
