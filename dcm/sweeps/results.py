"""The result of a sweep: one row per cell, and statistics per point."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING

from dcm.storage.formatting import CsvValue, format_csv_line
from dcm.sweeps.cell import CellResult
from dcm.sweeps.plan import Plan
from dcm.sweeps.statistics import PointStatistics, compute_point_statistics

if TYPE_CHECKING:  # It is slow to import.
    from pandas import DataFrame

type ResultRow = dict[str, CsvValue]


def build_result_row(plan: Plan, cell: int, result: CellResult, metrics: Iterable[str]) -> ResultRow:
    point, seed = plan.get_point_and_seed(cell)
    return {
        "cell": cell,
        **dict(zip(plan.axes, point.labels, strict=True)),
        "seed": seed,
        "status": "ok" if result.reason is None else "failed",
        "reason": result.reason,
        **{metric: result.metrics.get(metric) for metric in metrics},
        "warning": result.warning,
    }


def describe_warned_cells(warned_rows: Sequence[Mapping[str, CsvValue]], cell_count: int) -> str:
    return (
        f"The means include cells with a warning: {len(warned_rows):,} of {cell_count:,}. "
        f"Cell {warned_rows[0]['cell']}: {warned_rows[0]['warning']}"
    )


@dataclass(frozen=True)
class Sweep:
    path: Path
    plan: Plan = field(repr=False)
    cell_results: Mapping[int, CellResult] = field(repr=False)
    resumed: int = 0
    """The number of cells that were read from the journal."""

    @property
    def axes(self) -> Sequence[str]:
        return self.plan.axes

    @cached_property
    def metrics(self) -> list[str]:
        return list(
            dict.fromkeys(name for cell in self.plan.cells for name in self.cell_results[cell].metrics)
        )

    @cached_property
    def rows(self) -> list[ResultRow]:
        """The rows of results.csv, in a form that `pandas.DataFrame` accepts."""
        return [
            build_result_row(self.plan, cell, self.cell_results[cell], self.metrics)
            for cell in self.plan.cells
        ]

    @property
    def failed(self) -> list[ResultRow]:
        return [row for row in self.rows if row["status"] == "failed"]

    @cached_property
    def means(self) -> list[PointStatistics]:
        """The statistics of each point, over the seeds that succeeded."""
        results = (self.cell_results[cell] for cell in self.plan.cells)
        results_by_point = batched(results, len(self.plan.seeds), strict=True)
        return [
            compute_point_statistics(
                dict(zip(self.axes, point.labels, strict=True)),
                [result.metrics for result in point_results if result.reason is None],
                self.metrics,
                sum(result.warning is not None for result in point_results),
            )
            for point, point_results in zip(self.plan.points, results_by_point, strict=True)
        ]

    @property
    def nonzero_metrics(self) -> list[str]:
        """The metrics that tables show: those with a nonzero value in at least one cell."""
        return [metric for metric in self.metrics if any(row[metric] for row in self.rows)]

    def to_dataframe(self) -> DataFrame:
        """Return the table results.csv, with one row per cell. A missing metric is NaN."""
        from pandas import DataFrame

        empty_metrics = [name for name in self.metrics if all(row[name] is None for row in self.rows)]
        return DataFrame(self.rows).astype(dict.fromkeys(empty_metrics, float))

    def format_csv(self) -> bytes:
        header = format_csv_line(self.rows[0])
        return header + b"".join(format_csv_line(row.values()) for row in self.rows)
