import numpy as np
import pytest

from dcm.diffusion.topology.settings import TopologySettings


@pytest.mark.parametrize(
    ("shape", "node_count", "edge_count"),
    [
        ("ring", 1, 0),
        ("ring", 2, 1),
        ("ring", 7, 7),
        ("chordal", 8, 8),
        ("chordal", 9, 18),
        ("complete", 6, 15),
    ],
)
def test_edge_count(shape, node_count, edge_count):
    graph = TopologySettings(shape=shape, nodes=node_count).build_graph({})
    assert (len(graph.names), len(graph.edges)) == (node_count, edge_count)


def test_geometric_graph_depends_on_the_topology_seed():
    first, repeated, different = (
        TopologySettings(shape="geometric", nodes=40, seed=seed).build_graph({}) for seed in (1, 1, 2)
    )
    assert np.array_equal(first.edges, repeated.edges)
    assert not np.array_equal(first.edges, different.edges)
