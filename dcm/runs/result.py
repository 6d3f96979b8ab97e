"""What `dcm.run` and `dcm.open_run` return, and what `dcm.run` raises."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dcm.errors import InputError
from dcm.messages.serialization import Array
from dcm.runs.result_columns import extract_columns
from dcm.scenarios.loading import build_scenario
from dcm.storage.formatting import CsvValue, format_csv_value
from dcm.workload.scenario import Scenario
from dcm.workload.summary import RunStatus

if TYPE_CHECKING:  # Both are slow to import.
    from matplotlib.figure import Figure
    from pandas import DataFrame


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Each of `arrays` is also an attribute. One that the run does not have raises AttributeError."""

    _scenario: Scenario | Callable[[], Scenario]
    """A stored scenario is loaded on first use, because that needs its plug-ins."""
    summary: Mapping[str, Any]
    """The fields of `RunSummary`, without the seal, and those of `scenario.summary_type`."""
    arrays: Mapping[str, NDArray[Any]]
    nodes: Sequence[Mapping[str, CsvValue]]
    path: Path | None
    columns: Sequence[str] = ()
    """The header of rounds.csv."""
    is_audited: bool = False
    """Whether `dcm.open_run(..., audit=True)` has derived these numbers from the signed messages."""

    # Type checkers see only the declared arrays, so that a misspelled one is an error.
    if TYPE_CHECKING:

        @property
        def t(self) -> Array:
            """The time at the start of each round."""

        @property
        def error(self) -> Array: ...
        @property
        def solution_error(self) -> Array: ...
        @property
        def grasp_error(self) -> Array: ...
        @property
        def solution(self) -> NDArray[Any]:
            """By round, row and column. It is complex if the equation is."""

        @property
        def weights(self) -> Array:
            """By round and group."""

        @property
        def group_errors(self) -> Array:
            """By round and group."""

        @property
        def msd_db(self) -> Array: ...
        @property
        def honest_msd_db(self) -> Array: ...
        @property
        def emse_db(self) -> Array: ...
        @property
        def honest_emse_db(self) -> Array: ...
        @property
        def estimates(self) -> Array:
            """By node and coefficient, at the end of trial 1."""

        @property
        def steady_estimates(self) -> Array:
            """By node and coefficient, averaged over the steady state."""

        @property
        def iteration(self) -> Array: ...
        @property
        def missing_sites(self) -> Array: ...
        @property
        def decrement(self) -> Array: ...
        @property
        def step_scale(self) -> Array: ...

    else:

        def __getattr__(self, name: str) -> NDArray[Any]:
            arrays = self.__dict__.get("arrays", {})
            if name not in arrays:
                raise AttributeError(f"this result has no {name!r}; its arrays are {', '.join(arrays)}")
            return arrays[name]

    @cached_property
    def scenario(self) -> Scenario:
        """Raises InputError for a stored run whose plug-ins are not loaded."""
        return self._scenario if isinstance(self._scenario, Scenario) else self._scenario()

    @property
    def name(self) -> str:
        name: str = self.summary["name"]
        return name

    @property
    def status(self) -> RunStatus:
        status: RunStatus = self.summary["status"]
        return status

    @property
    def warnings(self) -> list[str]:
        """The reasons not to rely on this result, as `dcm run` prints them."""
        if scenario := self.find_scenario():
            return scenario.get_result_warnings(self.summary)
        return list(
            self.summary.get("warnings", ["the warnings of this run are unknown without its plug-ins"])
        )

    def find_scenario(self) -> Scenario | None:
        """Return the scenario, or None if it needs a plug-in that is not loaded."""
        try:
            return self.scenario
        except InputError:
            if self.summary.get("plugins"):
                return None
            raise

    def predict(self, data: Any, *, latent: bool = False) -> Array:
        """For a run that fitted a file: see `dcm.Fit.predict`."""
        return self.scenario.create_fitted_model(self.summary).predict(data, latent=latent)

    def get_columns(self) -> dict[str, NDArray[Any]]:
        """Return the columns of rounds.csv by name, with NaN for an empty cell."""
        return extract_columns(self.columns, self.arrays, self.summary.get("signed_rounds", 0))

    def to_dataframe(self) -> DataFrame:
        """Return a copy of the table rounds.csv, with one row per round."""
        from pandas import DataFrame

        return DataFrame(self.get_columns())

    def plot(self, figure: str | None = None) -> Figure:
        """Return the report's figure of this name, such as "solution". The default is the error by round."""
        from dcm.runs.result_figures import ResultPlotData, create_named_figure

        scenario = self.scenario if figure else self.find_scenario()
        data = ResultPlotData(self.get_columns(), self.nodes, self.summary, self.arrays.get("solution"))
        return create_named_figure(scenario, data, figure)

    def __getstate__(self) -> dict[str, Any]:
        """A scenario holds compiled code, which cannot be pickled. The copy loads it again on first use."""
        state = {name: value for name, value in vars(self).items() if name != "scenario"}
        if isinstance(scenario := self._scenario, Scenario):
            source = (scenario.table, scenario.origin, dict(scenario.files).__getitem__)
            state["_scenario"] = partial(build_scenario, *source, stored_format=scenario.stored_format)
        return state

    def __dir__(self) -> Iterable[str]:
        return [*super().__dir__(), *self.arrays]

    def __eq__(self, other: object) -> bool:
        """Compare the summary, the nodes and the arrays. As in the files, all non-finite values are equal."""
        if not isinstance(other, Result):
            return NotImplemented
        return (
            json.dumps(self.summary, sort_keys=True) == json.dumps(other.summary, sort_keys=True)
            and _format_rows(self.nodes) == _format_rows(other.nodes)
            and set(self.arrays) == set(other.arrays)
            and all(_are_equal(array, other.arrays[name]) for name, array in self.arrays.items())
        )

    def __repr__(self) -> str:
        fields = f"summary={self.summary!r}, path={self.path!r}, is_audited={self.is_audited}"
        return f"Result({fields})"

    def _repr_html_(self) -> str:
        from dcm.runs.result_html import render_result_html

        return render_result_html(
            self.find_scenario(), self.summary, self.warnings, list(self.arrays), self.path, self.is_audited
        )


def _format_rows(rows: Iterable[Mapping[str, CsvValue]]) -> list[dict[str, str]]:
    return [{column: format_csv_value(value) for column, value in row.items()} for row in rows]


def _are_equal(first: NDArray[Any], second: NDArray[Any]) -> bool:
    return first.shape == second.shape and bool(
        ((first == second) | ~(np.isfinite(first) | np.isfinite(second))).all()
    )


class Stopped(Exception):
    """A run ended before its last round. `result` holds the rounds that were certified."""

    result: Result

    @staticmethod
    def from_result(reason: str, result: Result, is_input_error: bool) -> Stopped:
        message = f"{result.scenario.origin}: stopped after {result.summary['rounds']} rounds: {reason}"
        error = (StoppedByInput if is_input_error else Stopped)(message)
        error.result = result
        return error


class StoppedByInput(Stopped, InputError):
    """The problem became unsolvable during the run, as when P turns singular."""
