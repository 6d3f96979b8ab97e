"""Nodes, the edges between them, and their clusters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from dcm.errors import InputError, describe_unknown_name
from dcm.numerics.array_types import FloatArray, IntArray
from dcm.tables import Projection
from dcm.tables.labels import compute_label_key

MAX_NODES = 100_000
MAX_EDGES = 2_000_000
MAX_NAME_LENGTH = 64


@dataclass(frozen=True)
class Graph:
    names: Sequence[str]
    edges: IntArray  # a row of two node indices per undirected edge, without duplicates
    clusters: IntArray  # the cluster index of each node, from 0
    coordinates: FloatArray | None = None  # a row per node
    file_projection: Projection | None = None  # what was read of topology.file or topology.coordinates

    @property
    def cluster_count(self) -> int:
        return int(self.clusters.max()) + 1

    @cached_property
    def node_indices(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.names)}

    @cached_property
    def _names_by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.names:
            names.setdefault(compute_label_key(name), []).append(name)
        return names

    def find_nodes(self, labels: Sequence[int | str]) -> IntArray:
        """Return the index of each label. The number k is the node "k" if that exists, and else "nk".

        Failing that, a numeric label matches the one name with the same value, as 44 matches "00044".
        """
        indices: dict[int, None] = {}
        for label in labels:
            name = str(label) if isinstance(label, str) or str(label) in self.node_indices else f"n{label}"
            if name not in self.node_indices:
                key = compute_label_key(str(label))
                if not key.isdigit() or len(matches := self._names_by_key.get(key, [])) != 1:
                    raise InputError(describe_unknown_name("node", name, self.names))
                name = matches[0]
            if self.node_indices[name] in indices:
                raise InputError(f"node {name} is listed twice")
            indices[self.node_indices[name]] = None
        return np.array(list(indices), dtype=np.int64)

    @cached_property
    def links(self) -> tuple[IntArray, IntArray]:
        """The receiver and the sender of each directed link, sorted by receiver.

        A receiver's links are ordered: from itself, from its own cluster, from other clusters.
        """
        nodes = np.arange(len(self.names))
        receivers = np.concatenate([nodes, self.edges[:, 0], self.edges[:, 1]])
        senders = np.concatenate([nodes, self.edges[:, 1], self.edges[:, 0]])
        is_inter_cluster = self.clusters[receivers] != self.clusters[senders]
        order = np.lexsort((senders, receivers != senders, is_inter_cluster, receivers))
        return receivers[order], senders[order]

    @cached_property
    def intra_cluster_edges(self) -> IntArray:
        return self.edges.compress(self.clusters[self.edges[:, 0]] == self.clusters[self.edges[:, 1]], axis=0)

    @cached_property
    def peer_counts(self) -> IntArray:
        """For each node, the number of neighbours in its cluster, plus one for the node itself."""
        return 1 + np.bincount(self.intra_cluster_edges.ravel(), minlength=len(self.names))

    def connect_within_hops(self, hops: int | None) -> Graph:
        """Return the graph that joins the nodes of a cluster at distance `hops` or less (None: any)."""
        from scipy.sparse import coo_array, eye_array, triu

        node_count = len(self.names)
        directed = np.concatenate([self.intra_cluster_edges, self.intra_cluster_edges[:, ::-1]])
        reachable = eye_array(node_count, dtype=np.bool_, format="csr")
        adjacency = reachable + coo_array(
            (np.ones(len(directed), np.bool_), (directed[:, 0], directed[:, 1])), (node_count, node_count)
        )
        if hops is None:
            cluster_sizes = np.bincount(self.clusters)
            check_graph_size(node_count, int(sum(size * (size - 1) // 2 for size in cluster_sizes)))
        for _ in range(hops or node_count):
            previous_count, reachable = reachable.nnz, reachable @ adjacency
            check_graph_size(node_count, (reachable.nnz - node_count) // 2)
            if reachable.nnz == previous_count:
                break
        return replace(self, edges=np.column_stack(triu(reachable, 1).nonzero()).astype(np.int64))

    def find_disconnected_pair(self) -> tuple[int, int] | None:
        """Return two nodes of one cluster that no path within the cluster connects."""
        from scipy.sparse import coo_array, csgraph

        edges, node_count = self.intra_cluster_edges, len(self.names)
        adjacency = coo_array(
            (np.ones(len(edges)), (edges[:, 0], edges[:, 1])), shape=(node_count, node_count)
        )
        components = csgraph.connected_components(adjacency, directed=False)[1]
        first_in_cluster = np.unique(self.clusters, return_index=True)[1][self.clusters]
        unreachable = np.flatnonzero(components != components[first_in_cluster])
        return (int(first_in_cluster[unreachable[0]]), int(unreachable[0])) if len(unreachable) else None


def check_graph_size(node_count: int, edge_count: int) -> None:
    if node_count > MAX_NODES or edge_count > MAX_EDGES:
        raise InputError(
            f"the topology has {node_count:,} nodes and {edge_count:,} edges: "
            f"the limit is {MAX_NODES:,} nodes and {MAX_EDGES:,} edges"
        )
