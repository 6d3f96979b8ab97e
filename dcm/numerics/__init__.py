"""Deterministic numerical routines, and their compilation. Only `dcm.numerics.jit` imports numba."""

import os

# numba also reads settings from a file in the working directory, which may be an untrusted run directory,
# and it unpickles its cache files. Environment variables take precedence over that file.
os.environ.setdefault("NUMBA_CACHE_DIR", "")
os.environ.setdefault("NUMBA_CACHE_LOCATOR_CLASSES", "")
