"""Converts a table in the long or the wide layout to the regression rows of each node."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, Protocol

import numpy as np

from dcm.diffusion.sources.file_settings import DataFileSettings
from dcm.diffusion.sources.station_columns import read_stations
from dcm.diffusion.topology.graph import MAX_NAME_LENGTH, Graph
from dcm.diffusion.topology.node_labels import read_labels
from dcm.errors import InputError
from dcm.numerics.array_types import FloatArray, IntArray
from dcm.regression.table_rows import (
    check_column_roles,
    check_matrix_size,
    read_model_target,
    transform_target,
)
from dcm.regression.terms import MAX_TERM_MAGNITUDE, Expansion
from dcm.storage.run_directory import CURRENT_FORMAT
from dcm.tables import Projection, Table, normalize_name, project_table
from dcm.tables.decoding import FileOptions
from dcm.tables.exclusions import apply_exclusions
from dcm.tables.inputs import read_input
from dcm.tables.measurements import read_measurements
from dcm.tables.time_columns import read_row_times
from dcm.tables.time_order import compute_period_indices, flag_time_gaps, order_rows
from dcm.tables.times import Timestamps

TIME_COLUMNS = ("time", "date", "datetime", "timestamp", "t")

_DEFAULT_INPUTS_NOTE = (
    " (every column is an input, unless data.inputs is set: list a text column there to read it as "
    "categories, or in data.exclude to omit it)"
)


class NodeRows(NamedTuple):
    """The rows of all nodes. Each node's rows are in processing order. NaN is a missing value.

    Readings and limits are on the scale of `data.transform`.
    """

    input_names: Sequence[str]
    regressors: FloatArray
    readings: FloatArray
    nodes: IntArray
    times: FloatArray | None
    line_numbers: IntArray
    """The line of the user's file that holds each row."""
    expansion: Expansion
    """The expansion that built `regressors`, with the categories of the text inputs."""
    limits: tuple[float, float]
    """The limits that all rows share."""
    row_limits: tuple[FloatArray, FloatArray] | None = None
    """Each row's lower and upper limit, including `limits`. None if no row has a limit of its own."""


class TableLayout(Protocol):
    @property
    def labels(self) -> Sequence[str] | None:
        """The node names, if the file has them."""

    def read_rows(self, graph: Graph) -> NodeRows: ...

    def project_file(self) -> Projection:
        """Reduce the file to the columns that `read_rows` has read."""


def create_layout(
    settings: DataFileSettings, content: bytes, expansion: Expansion, stored_format: int = CURRENT_FORMAT
) -> TableLayout:
    is_wide = settings.layout == "wide"
    table = Table(
        settings.file,
        content,
        (settings.time_columns or TIME_COLUMNS) if is_wide else [settings.target or ""],
        options=FileOptions(settings.encoding, settings.sheet),
        is_format_1=stored_format == 1,
    )
    layout_class = WideLayout if is_wide else LongLayout
    return layout_class(settings, table, replace(expansion, constant=settings.constant))


class LongLayout:
    """One observation per row. Without a node column, rows are assigned to nodes round-robin."""

    def __init__(self, settings: DataFileSettings, table: Table, expansion: Expansion) -> None:
        self._settings, self._table, self._expansion = settings, table, expansion
        self._other_columns = apply_exclusions(
            table, settings.exclude or (), settings.named_columns, settings.node
        )
        if settings.inputs is None:
            table.require_column_names()
        self._input_names = self._other_columns if settings.inputs is None else settings.inputs
        check_matrix_size(table, len(table), len(self._input_names))
        self._check_column_names()
        self._row_labels = None if settings.node is None else read_labels(table, [settings.node])[0]
        self.labels = None if self._row_labels is None else list(dict.fromkeys(self._row_labels))

    def _check_column_names(self) -> None:
        settings, file_name, input_names = self._settings, self._table.name, self._input_names
        check_column_roles(file_name, settings, input_names)
        if settings.node is not None and normalize_name(settings.node) == normalize_name(
            settings.target or ""
        ):
            raise InputError(f"data.node: {settings.node} is the target: name the column of node names")
        term_names = self._expansion.get_term_names(input_names)
        if duplicates := [column for column in input_names if term_names.count(column) > 1]:
            raise InputError(
                f"{file_name}: column {duplicates[0]} has the name of a term that estimator.basis or "
                "estimator.taps derives from another column: rename it"
            )

    def read_rows(self, graph: Graph) -> NodeRows:
        settings, table = self._settings, self._table
        target = read_model_target(table, settings, self._other_columns)
        x, expansion = self._read_inputs()
        # Round-robin rows form one time series, so their taps are computed before they are assigned.
        series = np.zeros(len(table), np.int64)
        if self._row_labels:
            series = np.array([graph.node_indices[label] for label in self._row_labels])
        order, times = self._order_rows(series)
        regressors, series = expansion.build_regressors(x[order]), series[order]
        if max_delay := expansion.taps - 1:
            is_break = np.diff(series) != 0
            if times is not None and not table.is_format_1:
                is_break |= flag_time_gaps(table, settings.time_columns[-1], times, order, series)
            segments = np.concatenate([[0], np.cumsum(is_break)])
            regressors[max_delay:][segments[max_delay:] != segments[:-max_delay]] = np.nan
        return NodeRows(
            input_names=self._input_names,
            regressors=regressors,
            readings=target.readings[order],
            nodes=series if self._row_labels else np.arange(len(table)) % len(graph.names),
            times=None if times is None else times.seconds[order],
            line_numbers=table.line_numbers[order],
            expansion=expansion,
            limits=target.limits,
            row_limits=target.row_limits and (target.row_limits[0][order], target.row_limits[1][order]),
        )

    def project_file(self) -> Projection:
        return _project_columns(self._settings, self._table, self._input_names)

    def _order_rows(self, series: IntArray) -> tuple[IntArray, Timestamps | None]:
        """Return the row indices in processing order, and the times in file order."""
        settings, has_taps = self._settings, self._expansion.taps > 1
        if not (columns := settings.time_columns):
            return np.argsort(series, kind="stable"), None
        times = read_row_times(self._table, columns, settings.timezone, series)
        order = order_rows(
            self._table,
            columns[-1],
            times,
            series,
            require_order=has_taps or not settings.shuffle,
            require_distinct=has_taps,
        )
        return order, times

    def _read_inputs(self) -> tuple[FloatArray, Expansion]:
        """Return the inputs, and the expansion with the levels of those that are categorical."""
        settings, table = self._settings, self._table
        x, categories = np.empty((len(table), len(self._input_names))), {}
        for index, column in enumerate(self._input_names):
            levels = None
            if settings.inputs is not None:
                x[:, index], levels = read_input(table, column, settings.missing)
            else:
                x[:, index] = read_measurements(table, column, settings.missing, _DEFAULT_INPUTS_NOTE)
            if levels:
                categories[index] = levels
            else:
                _check_basis_domain(table, column, x[:, index], self._expansion)
                _check_term_magnitudes(table, column, x[:, index], self._expansion)
        expansion = replace(self._expansion, categories=categories)
        check_matrix_size(table, len(table), expansion.count_terms(len(self._input_names)))
        return x, expansion


class WideLayout:
    """One row per time and one column per node. The inputs are lagged readings."""

    def __init__(self, settings: DataFileSettings, table: Table, expansion: Expansion) -> None:
        self._settings, self._table, self._expansion = settings, table, expansion
        columns = apply_exclusions(table, settings.exclude or (), settings.named_columns)
        self._time_columns = settings.time_columns or _find_time_columns(table, columns)
        if expansion.taps > 1:
            raise InputError('estimator.taps: with layout = "wide", list the delays in data.lags')
        table.require_column_names()
        series, column = np.zeros(len(table), np.int64), self._time_columns[-1]
        times = read_row_times(table, self._time_columns, settings.timezone, series, require_exact=True)
        self._order = order_rows(table, column, times, series, require_order=True, require_distinct=True)
        self._time_indices = compute_period_indices(table, column, times, self._order)
        self._stations = read_stations(
            table, (name for name in columns if name not in self._time_columns), settings
        )
        self.labels = list(self._stations)
        if not self.labels or max(map(len, self.labels)) > MAX_NAME_LENGTH:
            raise InputError(
                f"{table.name} needs one column per node, with names of up to {MAX_NAME_LENGTH} characters"
            )
        self._input_names = [f"lag_{lag}" for lag in settings.lags or ()]
        self._input_names += [f"neighbour_lag_{lag}" for lag in settings.neighbour_lags or ()]
        row_count = len(table) * len(self.labels)
        check_matrix_size(table, row_count, expansion.count_terms(len(self._input_names)))

    def read_rows(self, graph: Graph) -> NodeRows:
        settings, table, expansion = self._settings, self._table, self._expansion
        order, time_indices = self._order, self._time_indices

        def stack_columns(columns: Iterable[FloatArray]) -> FloatArray:
            return np.column_stack([column[order] for column in columns])

        targets = [transform_target(settings, table, name, self._stations[name]) for name in graph.names]
        for name, target in zip(graph.names, targets, strict=True):
            _check_basis_domain(table, name, target.readings, expansion)
            _check_term_magnitudes(table, name, target.clip_readings(), expansion)
        readings, row_limits = stack_columns(target.readings for target in targets), None
        if any(target.row_limits for target in targets):
            lower, upper = map(stack_columns, zip(*(target.get_bounds() for target in targets), strict=True))
            clipped, row_limits = readings.clip(lower, upper), (lower.ravel(), upper.ravel())
        else:
            clipped = readings.clip(*targets[0].limits)
        lagged_series = [(clipped, lag) for lag in settings.lags or ()]
        if settings.neighbour_lags:
            neighbour_means = _compute_neighbour_means(clipped, graph)
            lagged_series += [(neighbour_means, lag) for lag in settings.neighbour_lags]
        x = np.full((*readings.shape, len(lagged_series)), np.nan)
        for index, (values, lag) in enumerate(lagged_series):
            lagged_rows = np.searchsorted(time_indices, time_indices - lag)
            is_present = time_indices[lagged_rows] == time_indices - lag
            x[is_present, :, index] = values[lagged_rows[is_present]]
        time_count, node_count = readings.shape
        return NodeRows(
            input_names=self._input_names,
            regressors=expansion.build_regressors(x).reshape(readings.size, -1),
            readings=readings.ravel(),
            nodes=np.tile(np.arange(node_count), time_count),
            times=np.repeat(time_indices, node_count),
            line_numbers=np.repeat(table.line_numbers[order], node_count),
            expansion=expansion,
            limits=targets[0].limits,
            row_limits=row_limits,
        )

    def project_file(self) -> Projection:
        return _project_columns(self._settings, self._table, [*self._time_columns, *self.labels])


def _find_time_columns(table: Table, columns: Sequence[str]) -> list[str]:
    time_columns = [column for column in columns if normalize_name(column) in TIME_COLUMNS]
    if len(time_columns) != 1 and sorted(map(normalize_name, time_columns)) != ["date", "time"]:
        raise InputError(f"data.time is missing: name the time column of {table.name}")
    return time_columns


def _project_columns(settings: DataFileSettings, table: Table, columns: Sequence[str]) -> Projection:
    """Reduce the file to `columns` and those that the keys name."""
    return project_table(
        table,
        [*settings.named_columns, *columns],
        keep_line_numbers=not table.is_format_1,
        mark_as_copy=bool(settings.exclude) or settings.sheet is not None,
    )


def _compute_neighbour_means(values: FloatArray, graph: Graph) -> FloatArray:
    """For `values` indexed [time, node], return the mean over the neighbours that have a reading."""
    is_present = ~np.isnan(values.T)
    zero_filled = np.where(is_present, values.T, 0.0)
    totals, counts = np.zeros(zero_filled.shape), np.zeros(zero_filled.shape)
    for node, neighbour in np.concatenate([graph.edges, graph.edges[:, ::-1]]).tolist():
        totals[node] += zero_filled[neighbour]
        counts[node] += is_present[neighbour]
    return np.where(counts > 0, totals / counts.clip(1), np.nan).T


def _check_basis_domain(table: Table, column: str, values: FloatArray, expansion: Expansion) -> None:
    if violation := expansion.find_out_of_range(values):
        row, problem = violation
        raise table.create_cell_error(row, column, problem)


@np.errstate(over="ignore", invalid="ignore")
def _check_term_magnitudes(table: Table, column: str, values: FloatArray, expansion: Expansion) -> None:
    """A term that overflows would be treated as a missing value, or would corrupt the holdout score."""
    if expansion.basis == "linear":  # the reader has bounded the values themselves
        return
    row = int(np.fmax(abs(values), -1.0).argmax())
    if np.isnan(values[row]) or (abs(expansion.evaluate_basis(values[[row]])) <= MAX_TERM_MAGNITUDE).all():
        return
    problem = (
        f"gives a term that exceeds {MAX_TERM_MAGNITUDE:g}: rescale the column, or lower estimator.order"
    )
    raise table.create_cell_error(row, column, problem)
