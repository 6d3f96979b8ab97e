"""The part of a run's metrics that depends on the form of its problem."""

from collections.abc import Mapping, Sequence
from typing import Any

from dcm.numerics.array_types import FloatArray


def count_transient_rounds(round_count: int) -> int:
    """Return the number of initial rounds that the steady-state errors exclude."""
    return round_count // 10


class Assessment:
    """A run and its audit each pass the same certified solutions to one, and must get the same fields."""

    columns: Sequence[str] = ()
    """Columns of rounds.csv after `error`. Each is also an array of the run's result."""

    def add_solution(self, index: int, X: FloatArray, error: float) -> Sequence[float]:
        """Add the X for sample `index`, which counts from 1, and return the values of `columns`."""
        return ()

    def get_summary_fields(self) -> Mapping[str, Any]:
        """Return the form's own fields of ZnnSummary. It is called only after the first solution."""
        return {}

    def get_tolerance(self, name: str) -> float | None:
        """Return how far machines can differ in one of the form's own columns or summary fields.

        With None, a name that ends in `error` gets that of `Problem.bound_error_rounding`, and any other 0.
        """
        return None

    def get_zero_error(self) -> float:
        """Return the largest error of X = 0, if that is the scale of the form's errors."""
        return 0.0

    def find_failure(self) -> str | None:
        """Return the reason why a run that has all its rounds has failed nevertheless, if it has."""
        return None
