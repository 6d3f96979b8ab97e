"""Generates the edges of each `topology.shape`. The result may contain self-loops and duplicates."""

import math
from collections.abc import Sequence

import numpy as np

from dcm.diffusion.topology.graph import check_graph_size
from dcm.numerics.array_types import FloatArray, IntArray


def build_ring_edges(node_count: int, chord_spans: Sequence[int] = ()) -> IntArray:
    starts, spans = np.meshgrid(np.arange(node_count), [1, *chord_spans])
    return np.column_stack([starts.ravel(), (starts + spans).ravel() % node_count])


def build_chordal_edges(node_count: int) -> IntArray:
    """Chords that span 4, 16, ... nodes reduce the mixing time from about n^2 rounds to about log n."""
    return build_ring_edges(node_count, [4**k for k in range(1, 10) if 2 * 4**k < node_count])


def build_complete_edges(node_count: int) -> IntArray:
    check_graph_size(node_count, node_count * (node_count - 1) // 2)
    return np.column_stack(np.triu_indices(node_count, 1))


def build_geometric_edges(node_count: int, radius: float | None, random: np.random.Generator) -> IntArray:
    """Draw points in the unit square, and join those that are at most `radius` apart."""
    from scipy.spatial import KDTree

    # The default gives a mean degree of about 2 ln n, twice the threshold for connectivity.
    radius = radius or math.sqrt(2 * math.log(node_count + 1) / (math.pi * node_count))
    edge_probability = min(1.0, math.pi * min(radius, 1.0) ** 2)
    check_graph_size(node_count, int(node_count * (node_count - 1) / 2 * edge_probability))
    return KDTree(random.random((node_count, 2))).query_pairs(radius, output_type="ndarray").astype(np.int64)


def build_nearest_edges(points: FloatArray, neighbour_count: int) -> IntArray:
    """Join each point to its `neighbour_count` nearest points. The lower index wins a tie."""
    from scipy.spatial import KDTree

    node_count = len(points)
    check_graph_size(node_count, node_count * min(neighbour_count, node_count - 1))
    query_count = min(node_count, 2 * neighbour_count + 9)
    indices = KDTree(points).query(points, query_count)[1]
    indices = np.reshape(indices, (node_count, query_count)).astype(np.int64)
    distances = np.asarray(sum((axis[indices] - axis[:, None]) ** 2 for axis in points.T))
    distances[indices == np.arange(node_count)[:, None]] = np.inf
    ranked = np.take_along_axis(indices, np.lexsort((indices, distances)), axis=1)
    nearest = ranked[:, : min(neighbour_count, query_count - 1)]
    return np.column_stack([np.repeat(np.arange(node_count), nearest.shape[1]), nearest.ravel()])
