"""Compiles the rules of an experiment and runs its trials.

`compiler` and the modules below it (`round_loop`, `stages`, `native_calls`) import numba, so other modules
import `compiler` inside the function that needs it.
"""
