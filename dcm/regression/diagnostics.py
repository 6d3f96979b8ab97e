"""Finds the rows that spoil a fit: those of a stuck or deviant node, and outliers.

Rows are suspect if a gap separates them from all others, which a heavy tail alone does not produce. They are
reported if they also change the model. Every decision is bit-identical on every machine.
"""

from typing import Literal, NamedTuple

import numpy as np

from dcm.numerics.array_types import BoolArray, FloatArray, IntArray
from dcm.numerics.normal_distribution import compute_logs
from dcm.regression.observations import Observations
from dcm.regression.subset_fit import SubsetFit, fit_subset
from dcm.regression.terms import predict_latent

type AnomalyCode = Literal["stuck-node", "deviant-node", "outlier"]

MAX_SAMPLE_ROWS = 20_000
"""The trial fits use this many evenly spaced rows, so that their time does not grow with the file."""
MIN_INFLUENCE = 0.1
"""In sigmas. Suspect rows spoil a fit if they move sigma, or the predictions (root mean square), further."""

MIN_STUCK_ROWS = 8
STUCK_RUN_FACTOR = 5
"""A run of equal readings is suspect if it is this many times as long as a typical node's longest run."""

DEVIANT_FACTOR, DEVIANT_SMALL_SAMPLE_ROWS = 4.0, 30
"""The median of a deviant node's n residuals is at least 4 + 30 / n times that of a typical node."""
DEVIANT_GAP_FACTOR = 2.5
"""It is also this many times that of every node that is not deviant."""

OUTLIER_THRESHOLD = 10.0  # in robust standard deviations
LEVERAGE_THRESHOLD = 6.0
"""In sigmas: the residual from which a row with an extreme input is an outlier."""
MAX_OUTLIER_FRACTION = 0.05
"""More isolated rows are a second population, unless they are too few for a stuck run."""
TAIL_LENGTH = 20  # the number of values below a gap that estimate the tail
TAIL_OFFSET = 2.0  # added before taking logarithms, so that a normal tail has nearly constant spacings
MIN_TAIL_SPACING = 0.08
GAP_THRESHOLD = 12.0
"""In mean spacings of the tail. A Pareto tail has such a gap with a probability of 1e-4 to 1e-3."""
MIN_LOG_GAP = 0.7  # a factor of two
NORMAL_TAIL_END, GROSS_OUTLIER_THRESHOLD = 4.0, 18.0  # in robust standard deviations
"""A gap that spans both is unlikely even if too few rows estimate the tail."""
REPEATED_VALUE_GAP = 3.0
"""A repeated value is isolated, however frequent, if it lies this many ranges from all other values."""
NORMAL_QUARTILE = 0.6745


class Anomaly(NamedTuple):
    code: AnomalyCode
    rows: IntArray  # one row for an outlier
    column: int  # the index of the term with an extreme value, or the term count for the reading
    distance: float | None  # the median residual of `rows` in the fit without any anomaly, in its sigmas


def find_anomalies(
    rows: Observations, series_starts: IntArray | None, node_count: int, has_per_node_sigma: bool
) -> list[Anomaly]:
    """Series k, the consecutive readings of one sensor, is rows[series_starts[k] : series_starts[k + 1]].

    There is one series per node, or one for all rows. Without `series_starts`, only outliers are found.
    """
    row_count, size = rows.regressors.shape
    runs = [] if series_starts is None else _find_long_runs(rows, series_starts)
    is_clean = _flag_other_rows(row_count, runs)
    extreme_columns = _find_extreme_columns(rows, is_clean)
    outliers = _find_outliers(rows, is_clean, extreme_columns, node_count)
    deviant_groups: list[IntArray] = []
    if series_starts is not None and len(series_starts) > 2:
        is_deviant = _flag_deviant_nodes(rows, is_clean, _flag_other_rows(row_count, [outliers]), node_count)
        deviant_groups = [
            np.flatnonzero(is_clean & (rows.nodes == node)) for node in np.flatnonzero(is_deviant)
        ]
    if deviant_groups:
        is_clean &= _flag_other_rows(row_count, deviant_groups)
        extreme_columns = _find_extreme_columns(rows, is_clean)
        outliers = _find_outliers(rows, is_clean, extreme_columns, node_count)
    if not (runs or deviant_groups or len(outliers)):
        return []
    is_clean[outliers] = False
    clean_fit = fit_subset(rows, is_clean, node_count, has_per_node_sigma)
    suspects: dict[AnomalyCode, list[IntArray]] = {
        "stuck-node": [run for run in runs if _is_unexplained(rows.select_rows(run), clean_fit)],
        "deviant-node": deviant_groups,
        "outlier": list(outliers[:, None]),
    }
    residuals = clean_fit.compute_residuals(rows) if clean_fit and any(suspects.values()) else None
    anomalies = []
    for code, groups in suspects.items():
        if groups and not _is_influential(rows, is_clean, groups, clean_fit, has_per_node_sigma):
            # A node that is stuck for most of its rows is faulty, however plausible its reading.
            row_counts, runs = np.bincount(rows.nodes), groups if code == "stuck-node" else []
            groups = [run for run in runs if 2 * len(run) > row_counts[rows.nodes[run[0]]]]
        for group in groups:
            column = int(extreme_columns[group[0]]) if code == "outlier" else size
            distance = None if residuals is None else float(np.median(residuals[group]))
            anomalies.append(Anomaly(code, group, size if column < 0 else column, distance))
    return anomalies


def _flag_other_rows(row_count: int, row_groups: list[IntArray]) -> BoolArray:
    flags = np.ones(row_count, np.bool_)
    for group in row_groups:
        flags[group] = False
    return flags


def sample_rows(is_eligible: BoolArray) -> IntArray:
    """Return the indices of at most MAX_SAMPLE_ROWS eligible rows, evenly spaced."""
    indices = np.flatnonzero(is_eligible)
    if len(indices) <= MAX_SAMPLE_ROWS:
        return indices
    return indices[np.arange(MAX_SAMPLE_ROWS) * len(indices) // MAX_SAMPLE_ROWS]


def _find_long_runs(rows: Observations, series_starts: IntArray) -> list[IntArray]:
    """Return the rows of each suspect run of equal readings."""
    is_start = np.concatenate([[True], rows.values[1:] != rows.values[:-1], [True]])
    is_start[series_starts] = True
    starts = np.flatnonzero(is_start)
    lengths = np.diff(starts)
    if len(lengths) < 2 or lengths.max() < MIN_STUCK_ROWS:
        return []
    if len(series_starts) > 2:
        longest = np.maximum.reduceat(lengths, np.searchsorted(starts, np.unique(series_starts)[:-1]))
        typical_length = np.sort(longest)[(len(longest) - 1) // 2]
    else:
        typical_length = np.sort(lengths)[-2]
    is_long = lengths >= max(MIN_STUCK_ROWS, STUCK_RUN_FACTOR * typical_length)
    return [np.arange(starts[run], starts[run + 1]) for run in np.flatnonzero(is_long)]


def _is_unexplained(run: Observations, clean_fit: SubsetFit | None) -> bool:
    """A run at a censoring limit is natural, unless the fit predicts many of its rows inside the limits."""
    if run.is_uncensored.all():
        return True
    return clean_fit is not None and int(np.count_nonzero(clean_fit.compute_residuals(run))) >= MIN_STUCK_ROWS


def _compute_typical_size(sizes: FloatArray) -> float:
    """Return the median of the positive sizes, or 0. Censoring and ties can make most sizes zero."""
    positive = sizes[sizes > 0]
    return float(np.median(positive)) if len(positive) else 0.0


def _find_isolated_values(sizes: FloatArray, sample: IntArray) -> IntArray:
    """Return the indices of the largest `sizes`, if the tail of the others makes the gap below them unlikely.

    In a Pareto tail, k ln(x_k / x_{k+1}) has one exponential distribution for all ranks k (Hill, 1975).
    """
    scale = _compute_typical_size(sizes[sample]) / NORMAL_QUARTILE
    max_count = max(min(MIN_STUCK_ROWS, len(sizes) // 5), int(MAX_OUTLIER_FRACTION * len(sizes)))
    count = min(max_count, int(np.count_nonzero(sizes > OUTLIER_THRESHOLD * scale))) if scale else 0
    tail_length = min(TAIL_LENGTH, int(np.count_nonzero(sizes)) // 3) if count else 0
    if not tail_length or (top_count := count + tail_length + 1) > len(sizes):
        return np.empty(0, np.int64)
    descending = np.sort(np.partition(sizes, -top_count)[-top_count:])[::-1]
    gaps = -np.diff(compute_logs(TAIL_OFFSET + descending / scale))
    spacings = gaps * np.arange(1, top_count)
    totals = np.cumsum(spacings)
    tail_spacings = np.maximum((totals[tail_length:] - totals[:count]) / tail_length, MIN_TAIL_SPACING)
    is_unlikely = (spacings[:count] > GAP_THRESHOLD * tail_spacings) & (gaps[:count] > MIN_LOG_GAP)
    if (
        descending[count - 1] > GROSS_OUTLIER_THRESHOLD * scale
        and descending[count] < NORMAL_TAIL_END * scale
    ):
        is_unlikely[-1] = True
    ranks = np.flatnonzero(is_unlikely)
    return np.flatnonzero(sizes >= descending[ranks[-1]]) if len(ranks) else ranks


def _flag_repeated_extremes(values: FloatArray, sample: IntArray) -> BoolArray:
    """Flag the lowest or highest value if a minority of rows repeat it far from the rest, like a code."""
    distinct, counts = np.unique(values[sample], return_counts=True)
    if len(distinct) > TAIL_LENGTH:
        for end, neighbour, opposite_end in (0, 1, -1), (-1, -2, 0):
            gap, spread = abs(distinct[[end, opposite_end]] - distinct[neighbour])
            if gap > REPEATED_VALUE_GAP * spread and 2 < counts[end] < len(sample) / 2:
                return np.asarray(values == distinct[end])
    return np.zeros(len(values), np.bool_)


def _find_extreme_columns(rows: Observations, is_eligible: BoolArray) -> IntArray:
    """Return for each row a column in which its value is isolated, or -1. Inputs take precedence."""
    sample, size = sample_rows(is_eligible), rows.regressors.shape[1]
    columns = np.full(len(rows.values), -1)
    for column in reversed(range(size + 1) if len(sample) else ()):
        values = rows.values if column == size else rows.regressors[:, column]
        deviations = abs(values - np.median(values[sample])) * is_eligible
        columns[_find_isolated_values(deviations, sample)] = column
        columns[_flag_repeated_extremes(values, sample) & is_eligible] = column
    return columns


def _find_outliers(
    rows: Observations, is_eligible: BoolArray, extreme_columns: IntArray, node_count: int
) -> IntArray:
    """Judge the eligible rows by a fit without the extreme cells and without the largest residuals."""
    sample_indices = sample_rows(is_eligible & (extreme_columns < 0))
    sample = rows.select_rows(sample_indices)
    if not (fit := fit_subset(sample, np.ones(len(sample_indices), np.bool_), node_count)):
        return np.empty(0, np.int64)
    residuals = fit.compute_residuals(sample)
    # An outlier inflates sigma, so that it may be as little as the square root of the row count away.
    if not (is_near := residuals <= min(LEVERAGE_THRESHOLD, np.sqrt(len(residuals)) / 3)).all():
        fit = fit_subset(sample, is_near, node_count) or fit
    residuals = fit.compute_studentized_residuals(rows) * is_eligible
    has_extreme_input = (extreme_columns >= 0) & (extreme_columns < len(fit.weights))
    is_code = _flag_repeated_extremes(rows.values, sample_rows(is_eligible))
    is_outlier = (has_extreme_input | is_code) & (residuals > LEVERAGE_THRESHOLD)
    is_outlier[_find_isolated_values(residuals * ~is_outlier, sample_indices)] = True
    return np.flatnonzero(is_outlier)


def _flag_deviant_nodes(
    rows: Observations, is_eligible: BoolArray, is_inlier: BoolArray, node_count: int
) -> BoolArray:
    """Judge each node by a fit to the half of the nodes that look most typical.

    Two rankings select that half: by residuals, and by the means of the columns. The second finds a node
    whose inputs are so distant that the fit of all nodes passes through its rows.
    """
    indices = sample_rows(is_eligible)
    sample, is_inlier = rows.select_rows(indices), is_inlier[indices]
    present_nodes = np.unique(sample.nodes)
    if len(present_nodes) > 1 and (pooled_fit := fit_subset(sample, is_inlier, node_count)):
        residual_sizes, _ = _compute_node_medians(sample, pooled_fit.compute_residuals(sample), node_count)
        for scores in (residual_sizes, _compute_mean_offsets(sample.select_rows(is_inlier), node_count)):
            ranked_nodes = present_nodes[np.argsort(scores[present_nodes], kind="stable")]
            is_typical = np.isin(
                sample.nodes, ranked_nodes[: min(len(ranked_nodes) // 2 + 1, len(ranked_nodes) - 1)]
            )
            fit = fit_subset(sample, is_inlier & is_typical, node_count)
            if fit and (is_deviant := _flag_isolated_nodes(sample, fit, node_count)).any():
                return is_deviant
    return np.zeros(node_count, np.bool_)


def _compute_node_medians(
    rows: Observations, sizes: FloatArray, node_count: int
) -> tuple[FloatArray, IntArray]:
    """Return the lower median of each node's positive sizes, or 0, and their number."""
    nodes, sizes = rows.nodes[sizes > 0], sizes[sizes > 0]
    counts = np.bincount(nodes, minlength=node_count)
    ordered = np.append(sizes[np.lexsort((sizes, nodes))], 0.0)
    return ordered[np.where(counts, np.cumsum(counts) - counts + (counts - 1) // 2, -1)], counts


def _compute_mean_offsets(rows: Observations, node_count: int) -> FloatArray:
    """Return how far each node's mean lies from the median in any column, in units of its spread."""
    counts, offsets = np.bincount(rows.nodes, minlength=node_count), np.zeros(node_count)
    for values in (*rows.regressors.T, rows.values):
        deviations = values - np.median(values)
        if scale := _compute_typical_size(abs(deviations)):
            means = np.bincount(rows.nodes, deviations, node_count) / counts.clip(1)
            offsets = np.maximum(offsets, abs(means) / scale)
    return offsets


def _flag_isolated_nodes(rows: Observations, fit: SubsetFit, node_count: int) -> BoolArray:
    sizes, counts = _compute_node_medians(rows, fit.compute_studentized_residuals(rows), node_count)
    descending = np.sort(sizes[sizes > 0])[::-1]
    half = len(descending) // 2
    ranks = np.flatnonzero(descending[:half] > DEVIANT_GAP_FACTOR * descending[1 : half + 1])
    if not len(ranks):
        return np.zeros(node_count, np.bool_)
    factors = DEVIANT_FACTOR + DEVIANT_SMALL_SAMPLE_ROWS / counts.clip(1)
    return np.asarray((sizes >= descending[ranks[-1]]) & (sizes > factors * descending[half]))


def _is_influential(
    rows: Observations,
    is_clean: BoolArray,
    row_groups: list[IntArray],
    clean_fit: SubsetFit | None,
    has_per_node_sigma: bool,
) -> bool:
    """Return whether adding `row_groups` to the clean rows changes the model of the clean rows."""
    if not clean_fit:
        return False
    is_included = is_clean | ~_flag_other_rows(len(is_clean), row_groups)
    if not (fit := fit_subset(rows, is_included, len(clean_fit.sigmas), has_per_node_sigma)):
        return True
    sample = rows.select_rows(sample_rows(is_clean))
    shifts = predict_latent(sample.regressors, fit.weights - clean_fit.weights)
    for changes in (shifts, (fit.sigmas - clean_fit.sigmas)[sample.nodes]):
        relative = changes / clean_fit.sigmas[sample.nodes]
        if np.cumsum(relative * relative)[-1] > MIN_INFLUENCE * MIN_INFLUENCE * len(relative):
            return True
    return False
