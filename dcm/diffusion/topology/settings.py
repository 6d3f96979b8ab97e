"""The [topology] table: the edges between nodes, and the clusters of nodes that share a task."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from dcm.diffusion.topology import edge_list, shapes
from dcm.diffusion.topology.coordinates import read_coordinates
from dcm.diffusion.topology.graph import MAX_NAME_LENGTH, MAX_NODES, Graph, check_graph_size
from dcm.errors import InputError
from dcm.numerics.array_types import IntArray
from dcm.settings import SettingsModel, create_union_validator
from dcm.storage.run_directory import CURRENT_FORMAT

MAX_GEOMETRIC_ATTEMPTS = 50  # a geometric graph is drawn again until it is connected
DEFAULT_NEIGHBOUR_COUNT = 4

NodeLabel = Annotated[
    Annotated[int, Field(ge=1)] | Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)],
    create_union_validator(f"a node number from 1, or a node name of up to {MAX_NAME_LENGTH} characters"),
]
"""A node name. The number k stands for "n<k>"."""


class TopologySettings(SettingsModel):
    shape: Literal["ring", "chordal", "complete", "geometric", "nearest"] | None = None
    edges: list[Annotated[list[NodeLabel], Field(min_length=2, max_length=2)]] | None = None
    file: str | None = None  # a table of edges, in the columns from and to or else in the first two
    nodes: Annotated[int, Field(ge=1, le=MAX_NODES)] | None = None
    radius: PositiveFloat | None = None  # geometric: the longest edge, in the unit square
    seed: NonNegativeInt | None = None  # geometric: separate, so that the scenario's seed keeps the graph
    coordinates: str | None = None  # nearest: a table of the nodes' coordinates
    neighbours: PositiveInt | None = None  # nearest: the number of nodes that each node is joined to
    clusters: list[Annotated[list[NodeLabel], Field(min_length=1)]] | None = None

    @model_validator(mode="after")
    def _check_keys(self) -> Self:
        if self.coordinates and not (self.shape or self.edges or self.file):
            self.set_derived_defaults(shape="nearest")
        if (self.shape == "nearest") != bool(self.coordinates) or (self.neighbours and not self.coordinates):
            raise InputError(
                'shape = "nearest" requires coordinates, and coordinates and neighbours require that shape'
            )
        if self.coordinates:
            self.set_derived_defaults(neighbours=self.neighbours or DEFAULT_NEIGHBOUR_COUNT)
        given_keys = [key for key in ("shape", "edges", "file") if getattr(self, key) is not None]
        if len(given_keys) != 1:
            raise InputError(f"set one of shape, edges and file, not {' and '.join(given_keys) or 'none'}")
        if self.nodes and not self.shape:
            raise InputError(f"nodes = {self.nodes} requires shape")
        if self.shape != "geometric" and (self.radius, self.seed) != (None, None):
            raise InputError('radius and seed require shape = "geometric"')
        return self

    def build_graph(
        self,
        files: Mapping[str, bytes],
        labels: Sequence[str] | None = None,
        stored_format: int = CURRENT_FORMAT,
        excluded_names: Sequence[int | str] = (),
    ) -> Graph:
        """`labels` are the node names in the data file, if it has any. Every cluster is connected.

        The edges of `excluded_names`, the value of `data.exclude`, are omitted.
        """
        random = np.random.default_rng(self.seed or 0)
        for _ in range(MAX_GEOMETRIC_ATTEMPTS if self.shape == "geometric" else 1):
            graph = self._build_unclustered_graph(files, labels, excluded_names, random, stored_format == 1)
            if self.nodes not in (None, len(graph.names)):
                raise InputError(
                    f"topology.nodes = {self.nodes}, but the file has {len(graph.names)}: remove the key"
                )
            graph = replace(graph, clusters=self._assign_clusters(graph))
            if not (disconnected_pair := graph.find_disconnected_pair()):
                return graph
            first, second = disconnected_pair
        subject = f"cluster {graph.clusters[first] + 1}" if self.clusters else "the graph"
        advice = {"geometric": "increase topology.radius", "nearest": "increase topology.neighbours"}.get(
            self.shape or "", "add an edge, or define two clusters"
        )
        raise InputError(
            f"{subject} is disconnected: it has no path from {graph.names[first]} to {graph.names[second]}; "
            f"{advice}"
        )

    def _build_unclustered_graph(
        self,
        files: Mapping[str, bytes],
        labels: Sequence[str] | None,
        excluded_names: Sequence[int | str],
        random: np.random.Generator,
        is_format_1: bool,
    ) -> Graph:
        points = projection = None
        check_graph_size(len(labels or ()), 0)
        if self.coordinates and self.neighbours:
            names, points, projection = read_coordinates(
                self.coordinates, files[self.coordinates], labels, is_format_1=is_format_1
            )
            edges = shapes.build_nearest_edges(points, self.neighbours)
        elif self.shape:
            if not (names := labels or edge_list.generate_node_names(self.nodes or 0)):
                raise InputError(f'topology.nodes is missing: shape = "{self.shape}" requires a node count')
            edges = self._build_shape_edges(len(names), random)
        else:
            pairs: edge_list.LabelPairs = self.edges or []
            if self.file:
                pairs, projection = edge_list.read_edge_file(
                    self.file, files[self.file], labels or (), is_format_1=is_format_1
                )
            if labels:
                pairs = edge_list.remove_excluded_edges(pairs, excluded_names)
                names, edges = labels, edge_list.resolve_edges(pairs, labels)
            else:
                names, edges = edge_list.infer_nodes_and_edges(pairs)
        simple_edges = np.unique(np.sort(edges[edges[:, 0] != edges[:, 1]], axis=1), axis=0)
        return Graph(names, simple_edges, np.zeros(len(names), np.int64), points, projection)

    def _build_shape_edges(self, node_count: int, random: np.random.Generator) -> IntArray:
        match self.shape:
            case "ring":
                return shapes.build_ring_edges(node_count)
            case "chordal":
                return shapes.build_chordal_edges(node_count)
            case "complete":
                return shapes.build_complete_edges(node_count)
            case _:
                return shapes.build_geometric_edges(node_count, self.radius, random)

    def _assign_clusters(self, graph: Graph) -> IntArray:
        if self.clusters is None:
            return graph.clusters
        clusters = np.full(len(graph.names), -1, dtype=np.int64)
        try:
            members = graph.find_nodes([label for cluster in self.clusters for label in cluster])
        except InputError as error:
            raise InputError(f"topology.clusters: {error}") from None
        clusters[members] = [index for index, cluster in enumerate(self.clusters) for _ in cluster]
        if clusters.min() < 0:
            raise InputError(
                f"topology.clusters omits {graph.names[int(clusters.argmin())]}: add it to a cluster"
            )
        return clusters
