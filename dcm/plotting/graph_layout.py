"""Two-dimensional positions for the nodes of a graph."""

import networkx
import numpy as np

from dcm.messages.serialization import Array

MAX_STRESS_LAYOUT_NODES = 150
"""Up to this node count the layout minimises stress, which takes quadratic time."""
PIVOT_COUNT = 20


def find_nearest_nodes(edges: list[list[int]], node_count: int) -> list[int]:
    """Return the first `node_count` nodes in breadth-first order from node 0."""
    graph: networkx.Graph[int] = networkx.empty_graph(1)
    graph.add_edges_from((source, target) for source, target in edges)
    return list(networkx.single_source_shortest_path_length(graph, 0))[:node_count]


def project_coordinates(points: Array) -> Array:
    """Project points on a sphere orthographically about their centroid, north up. 2D points are unchanged."""
    if points.shape[1] == 2:
        return points
    centroid = points.mean(axis=0)
    east = np.cross([0, 0, 1], centroid)
    basis = np.array([east, np.cross(centroid, east)])
    return np.asarray(points @ (basis / np.linalg.norm(basis, axis=1, keepdims=True).clip(1e-300)).T)


def compute_graph_layout(node_count: int, edges: list[list[int]], is_intra_cluster: list[bool]) -> Array:
    graph: networkx.Graph[int] = networkx.empty_graph(node_count)
    # Inter-cluster edges are twice as long, which separates the clusters.
    graph.add_weighted_edges_from(
        (source, target, 1 if is_short else 2)
        for (source, target), is_short in zip(edges, is_intra_cluster, strict=True)
    )
    if node_count < 3 or not networkx.is_connected(graph):
        positions = networkx.circular_layout(graph)
    elif node_count <= MAX_STRESS_LAYOUT_NODES:
        positions = networkx.kamada_kawai_layout(graph)
    else:
        return _compute_pivot_layout(graph)
    return np.array([positions[node] for node in range(node_count)])


def _compute_pivot_layout(graph: networkx.Graph[int]) -> Array:
    """Harel and Koren's embedding: two principal components of the hop counts to mutually distant pivots."""
    hop_counts: list[list[int]] = []
    pivot = 0
    for _ in range(PIVOT_COUNT):
        distances = networkx.single_source_shortest_path_length(graph, pivot)
        hop_counts.append([distances[node] for node in range(len(graph))])
        pivot = int(np.min(hop_counts, axis=0).argmax())
    # Without jitter, nodes with equal hop counts would overlap.
    jittered = np.array(hop_counts).T + np.random.default_rng(0).normal(0, 0.4, (len(graph), PIVOT_COUNT))
    components, singular_values, _ = np.linalg.svd(jittered - jittered.mean(axis=0), full_matrices=False)
    return np.asarray(components[:, :2] * singular_values[:2])
