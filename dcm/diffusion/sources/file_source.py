"""The sample source that cycles through the rows of a file."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from dcm.diffusion.sources.file_settings import DataFileSettings
from dcm.diffusion.sources.sample_source import SampleBlock
from dcm.diffusion.sources.table_layouts import NodeRows
from dcm.errors import InputError
from dcm.numerics.array_types import BoolArray, FloatArray, IntArray
from dcm.regression.batch_fit import BatchFit, compute_batch_fit
from dcm.regression.diagnostics import Anomaly, find_anomalies
from dcm.regression.inference import Inference, compute_inference
from dcm.regression.observations import Limit, Observations, censor_readings
from dcm.regression.rank_check import check_full_rank
from dcm.regression.table_rows import flag_complete_rows
from dcm.regression.terms import predict_latent

NO_ROW = -1


class FileSource:
    """A pass has one round per row of the node with the most rows.

    A node with fewer rows has idle rounds, evenly spaced over the pass.
    """

    truth = None

    def __init__(
        self,
        settings: DataFileSettings,
        rows: NodeRows,
        node_names: Sequence[str],
        random: np.random.Generator,
        *,
        pools_fits: bool,
        has_per_node_sigma: bool,
        may_defer_solving: bool,
        is_format_1: bool,
    ) -> None:
        """`pools_fits`: each node fits its own rows alone. `has_per_node_sigma` describes the batch fit.

        `may_defer_solving`: only the final fit matters, so a rule need not update its estimate every round.
        `is_format_1`: there are no anomalies and no clustered standard errors.
        """
        self.may_defer_solving = may_defer_solving
        self.settings, self.node_names, self.input_names = settings, node_names, rows.input_names
        self.lower, self.upper = rows.limits
        self.expansion = rows.expansion
        self.terms = rows.expansion.get_term_names(rows.input_names)
        self.inputs, self.has_row_limits = len(self.terms), rows.row_limits is not None
        self.has_named_nodes = settings.node is not None or settings.layout == "wide"
        self._is_format_1 = is_format_1
        self.pools_fits, self.has_per_node_sigma = pools_fits, has_per_node_sigma
        self.column_names = [*self.terms, settings.target or "the reading"]
        self._check_terms()

        is_complete = flag_complete_rows(settings.file, self.column_names, rows.regressors, rows.readings)
        is_holdout = _flag_holdout_rows(settings, rows, is_complete, random)
        order = np.argsort(rows.nodes, kind="stable")
        order = order[~is_holdout[order]]
        training, holdout = order[is_complete[order]], np.flatnonzero(is_holdout & is_complete)
        lower, upper = _select_limits(rows, training)
        self.holdout_limits = _select_limits(rows, holdout)
        self.training_rows = _select_observations(rows, training, lower, upper)
        self.holdout_rows = _select_observations(rows, holdout, *self.holdout_limits)
        self.line_numbers = rows.line_numbers[training]
        self._times = None if rows.times is None or is_format_1 else rows.times[training]
        self._row_limits = np.column_stack([lower, upper]) if self.has_row_limits else None
        self._node_starts = np.searchsorted(self.training_rows.nodes, np.arange(len(node_names) + 1))
        # Indices into `training_rows`, grouped by node. An incomplete row keeps its entry, as an idle round.
        self._schedule = np.where(is_complete[order], np.cumsum(is_complete[order]) - 1, NO_ROW)
        self._node_row_counts = np.bincount(rows.nodes[order], minlength=len(node_names))
        self.rounds_per_pass = int(self._node_row_counts.max())

        self.row_counts = {
            "fitted": len(training),
            "censored": int(np.count_nonzero(self.training_rows.sides)),
            "beyond_limits": int(np.count_nonzero(rows.readings[training] != self.training_rows.values)),
            "incomplete": int((~is_complete).sum()),
            "held_out": len(holdout),
        }
        check_full_rank(settings.file, self.column_names, self.training_rows)
        self.idle_nodes = self._find_idle_nodes() if pools_fits else []
        """The stuck nodes that have no fit of their own to pool. They get no samples."""
        self._schedule[np.isin(rows.nodes[order], self.idle_nodes)] = NO_ROW
        if has_per_node_sigma:
            self._check_node_sigmas()

    def _check_terms(self) -> None:
        if not self.terms:
            raise InputError("data.constant = false leaves a model without terms: name data.inputs")
        if duplicates := [term for term, count in Counter(self.terms).items() if count > 1]:
            raise InputError(f"{self.settings.file}: two terms are named {duplicates[0]}: rename a column")

    def _select_node_rows(self, node: int) -> Observations:
        return self.training_rows.select_rows(slice(self._node_starts[node], self._node_starts[node + 1]))

    def _find_idle_nodes(self) -> list[int]:
        """Raise InputError if a node's rows determine no fit, except for a minority of stuck nodes."""
        idle_nodes: list[int] = []
        for node, name in enumerate(self.node_names):
            rows, suffix = self._select_node_rows(node), " (under robust-pool each node fits alone)"
            try:
                check_full_rank(f"{self.settings.file}, node {name}", self.column_names, rows, suffix)
            except InputError:
                repeat_count = np.count_nonzero(np.diff(rows.values) == 0)
                is_stuck = self.has_named_nodes and 2 * repeat_count >= len(rows.values) > 0
                idle_nodes.append(node)
                if not is_stuck or 2 * len(idle_nodes) >= len(self.node_names):
                    raise
        return idle_nodes

    def _check_node_sigmas(self) -> None:
        for node, name in enumerate(self.node_names):
            rows = self._select_node_rows(node)
            if len(values := rows.values[rows.is_uncensored]) <= self.inputs or not np.ptp(values):
                alternative = ", or list the node in data.exclude" if self.has_named_nodes else ""
                raise InputError(
                    f'{self.settings.file}, node {name}: sigma = "per-node" needs more than {self.inputs} '
                    f"uncensored readings that vary, and the node has {len(values)} with "
                    f'{len(set(values))} distinct value(s): set sigma = "common"{alternative}'
                )

    @cached_property
    def anomalies(self) -> list[Anomaly]:
        """Their rows are indices into `training_rows`."""
        rows, node_count = self.training_rows, len(self.node_names)
        if self._is_format_1:
            return []
        if self.has_named_nodes or self._times is None:
            series_starts = self._node_starts if self.has_named_nodes else None
            return find_anomalies(rows, series_starts, node_count, self.has_per_node_sigma)
        # Round-robin rows with times are the readings of one sensor.
        order, series_starts = np.argsort(self._times, kind="stable"), np.array([0, len(self._times)])
        anomalies = find_anomalies(
            rows.select_rows(order), series_starts, node_count, self.has_per_node_sigma
        )
        return [anomaly._replace(rows=order[anomaly.rows]) for anomaly in anomalies]

    @cached_property
    def _batch_selection(self) -> slice | IntArray:
        """The training rows of the batch fit. A pool resists anomalies, so its reference omits them."""
        if not (self.pools_fits and self.anomalies):
            return slice(None)
        suspect_rows = np.concatenate([anomaly.rows for anomaly in self.anomalies])
        return np.delete(np.arange(len(self.line_numbers)), suspect_rows)

    @cached_property
    def batch_fit(self) -> BatchFit:
        rows = self.training_rows.select_rows(self._batch_selection)
        if len(rows.values) < len(self.line_numbers):
            check_full_rank(f"{self.settings.file}, without its suspect rows", self.column_names, rows)
        return compute_batch_fit(self.settings.file, rows, len(self.node_names), self.has_per_node_sigma)

    @cached_property
    def inference(self) -> Inference:
        times = None if self._times is None else self._times[self._batch_selection]
        return compute_inference(self.training_rows.select_rows(self._batch_selection), self.batch_fit, times)

    @cached_property
    def weight_magnitudes(self) -> FloatArray:
        """The typical magnitude of each weight, which depends on the units of its column."""
        return abs(self.batch_fit.weights) + self.batch_fit.standard_errors

    @cached_property
    def batch_predictions(self) -> FloatArray:
        """u'w of the batch fit, for each training row."""
        return predict_latent(self.training_rows.regressors, self.batch_fit.weights)

    @cached_property
    def scale(self) -> float:
        return self.zero_estimate_error + float(np.mean(self.batch_fit.sigmas**2))

    @cached_property
    def moments(self) -> tuple[FloatArray, FloatArray]:
        u = self.training_rows.regressors
        return u.T @ u / len(u), u.T * predict_latent(u, u) @ u / len(u)

    @property
    def zero_estimate_error(self) -> float:
        return float(np.mean(self.batch_predictions**2))

    @property
    def typical_noise_variance(self) -> float:
        return float(np.median(self.batch_fit.sigmas**2))

    @property
    def largest_eigenvalue(self) -> float:
        return float(np.linalg.eigvalsh(self.moments[0])[-1])

    @property
    def trace(self) -> float:
        u, nodes = self.training_rows.regressors, self.training_rows.nodes
        return float((np.bincount(nodes, predict_latent(u, u)) / np.bincount(nodes).clip(1)).max())

    def open_stream(self, random: np.random.Generator) -> Callable[[int], SampleBlock]:
        schedule, row_counts, pass_length = self._schedule.copy(), self._node_row_counts, self.rounds_per_pass
        node_starts = np.cumsum(row_counts) - row_counts
        next_round = 0

        def generate_block(round_count: int) -> SampleBlock:
            nonlocal next_round
            segments, first_round, stop_round = [], next_round, next_round + round_count
            while next_round < stop_round:
                offset = next_round % pass_length
                if offset == 0 and self.settings.shuffle:
                    for start, count in zip(node_starts.tolist(), row_counts.tolist(), strict=True):
                        random.shuffle(schedule[start : start + count])
                offsets = np.arange(offset, min(pass_length, offset + stop_round - next_round))
                # A node takes its next row whenever offset * row_count / pass_length reaches an integer.
                consumed, remainder = np.divmod(offsets[:, None] * row_counts, pass_length)
                next_rows = schedule.take(node_starts + consumed, mode="clip")
                segments.append(np.where(remainder + row_counts >= pass_length, next_rows, NO_ROW))
                next_round += len(offsets)
            return self._build_block(np.concatenate(segments), first_round)

        return generate_block

    def _build_block(self, scheduled_rows: IntArray, first_round: int) -> SampleBlock:
        # An idle node is scored on a substitute row, so that every round's error is a mean over all nodes.
        is_idle = scheduled_rows == NO_ROW
        round_numbers = np.arange(first_round, first_round + len(scheduled_rows))
        rows = np.where(is_idle, round_numbers[:, None] % len(self.batch_predictions), scheduled_rows)
        return SampleBlock(
            regressors=self.training_rows.regressors.take(rows, axis=0),
            measurements=np.where(is_idle, np.nan, self.training_rows.values[rows]),
            noiseless=self.batch_predictions[rows],
            limits=None if self._row_limits is None else self._row_limits.take(rows, axis=0),
        )


def _select_limits(rows: NodeRows, indices: IntArray) -> tuple[Limit, Limit]:
    if rows.row_limits is None:
        return rows.limits
    return rows.row_limits[0][indices], rows.row_limits[1][indices]


def _select_observations(rows: NodeRows, indices: IntArray, lower: Limit, upper: Limit) -> Observations:
    return censor_readings(
        rows.regressors[indices], rows.readings[indices], rows.nodes[indices], lower, upper
    )


def _flag_holdout_rows(
    settings: DataFileSettings, rows: NodeRows, is_complete: BoolArray, random: np.random.Generator
) -> BoolArray:
    """Select the latest rows of a time series, whose adjacent rows are correlated; else a random subset."""
    is_holdout = np.zeros_like(is_complete)
    if not settings.holdout:
        return is_holdout
    if not (holdout_count := round(settings.holdout * int(is_complete.sum()))):
        raise InputError(
            f"data.holdout = {settings.holdout:g} holds out no row of {settings.file}: increase it"
        )
    if rows.times is not None:
        return np.asarray(rows.times >= np.sort(rows.times[is_complete])[-holdout_count])
    is_holdout[random.permutation(np.flatnonzero(is_complete))[:holdout_count]] = True
    return is_holdout
