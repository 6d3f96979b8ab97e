"""Converts pairs of node labels, from `topology.edges` or `topology.file`, to node indices."""

from collections.abc import Sequence

import numpy as np

from dcm.diffusion.topology.graph import Graph, check_graph_size
from dcm.diffusion.topology.node_labels import read_labels
from dcm.errors import InputError
from dcm.numerics.array_types import IntArray
from dcm.tables import Projection, Table, normalize_name, project_table
from dcm.tables.labels import compute_label_key, normalize_label

type LabelPairs = Sequence[Sequence[int | str]]

_COLUMN_PAIRS = (("from", "to"), ("source", "target"), ("src", "dst"))
_EDGE_ID_COLUMNS = {"id", "edge", "link", "index", "row", "no", "#", "edge_id", "unnamed: 0"}


def generate_node_names(node_count: int) -> list[str]:
    return [f"n{number}" for number in range(1, node_count + 1)]


def read_edge_file(
    file_name: str, content: bytes, data_labels: Sequence[str], *, is_format_1: bool = False
) -> tuple[LabelPairs, Projection]:
    """Return the edges, and the part of the file that defines them.

    `data_labels` are the node names in the data file, if it has any.
    """
    column_pairs = _COLUMN_PAIRS[:1] if is_format_1 else _COLUMN_PAIRS
    expected_columns = [column for pair in column_pairs for column in pair]
    table = Table(file_name, content, expected_columns, allow_units=False, is_format_1=is_format_1)
    named_pairs = (pair for pair in column_pairs if all(column in table for column in pair))
    columns = next(named_pairs, None) or _select_leading_columns(table)
    sources, targets = read_labels(table, columns)
    labels, pairs = {*sources, *targets}, list(zip(sources, targets, strict=True))
    if labels.intersection(columns):
        raise InputError(f"{file_name} appears to start with an edge: add the header from,to")
    # Only the labels 1 ... n are node numbers. Other numbers, such as station codes, are names.
    keys = {label: normalize_label(label) for label in labels}
    distinct_keys = set(keys.values())
    is_numbered = distinct_keys == {str(index + 1) for index in range(len(distinct_keys))}
    projection = project_table(table, columns)
    if is_numbered and not labels.issubset(data_labels):
        return [(int(keys[source]), int(keys[target])) for source, target in pairs], projection
    return pairs, projection


def _select_leading_columns(table: Table) -> Sequence[str]:
    if len(columns := table.columns[:2]) < 2:
        raise InputError(f"{table.name} needs two columns, from and to, with one row per edge")
    if len(table.columns) > 2 and not table.is_format_1:
        is_matrix = set(map(normalize_label, table.read_text(columns[1]))) <= {"0", "1", ""}
        if is_matrix or normalize_name(columns[0]) in _EDGE_ID_COLUMNS:
            raise InputError(
                f"{table.name}, line {table.header.line_number}: columns {columns[0]} and {columns[1]} do "
                "not appear to be the ends of an edge: list one edge per row, in columns named from and to"
            )
    return columns


def remove_excluded_edges(pairs: LabelPairs, excluded_names: Sequence[int | str]) -> LabelPairs:
    """Return the edges that have no end among `excluded_names`."""
    if not (keys := {compute_label_key(str(name)) for name in excluded_names}):
        return pairs

    def is_excluded(label: int | str) -> bool:
        return compute_label_key(str(label)) in keys or (isinstance(label, int) and f"n{label}" in keys)

    return [pair for pair in pairs if not any(map(is_excluded, pair))]


def resolve_edges(pairs: LabelPairs, names: Sequence[str]) -> IntArray:
    """Return the edges between the given nodes."""
    check_graph_size(len(names), len(pairs))
    edgeless_graph = Graph(names, np.empty((0, 2), np.int64), np.zeros(len(names), np.int64))
    try:
        endpoints = [edgeless_graph.find_nodes([label]) for pair in pairs for label in pair]
    except InputError as error:
        raise InputError(f"topology: the edges must join the data's nodes: {error}") from None
    return np.array(endpoints, np.int64).reshape(-1, 2)


def infer_nodes_and_edges(pairs: LabelPairs) -> tuple[list[str], IntArray]:
    """If all labels are numbers, the nodes are n1 up to the highest; else in order of first occurrence."""
    if not pairs:
        raise InputError('the topology has no edges: for a single node, set shape = "ring" and nodes = 1')
    labels = [label for pair in pairs for label in pair]
    numbers = [label for label in labels if isinstance(label, int)]
    if len(numbers) == len(labels):
        check_graph_size(max(numbers), len(pairs))
        return generate_node_names(max(numbers)), np.array(pairs, dtype=np.int64) - 1
    indices: dict[str, int] = {}
    names = (label if isinstance(label, str) else f"n{label}" for label in labels)
    endpoints = [indices.setdefault(name, len(indices)) for name in names]
    check_graph_size(len(indices), len(pairs))
    return list(indices), np.array(endpoints, dtype=np.int64).reshape(-1, 2)
