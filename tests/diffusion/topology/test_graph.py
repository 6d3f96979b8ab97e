import pytest

from dcm.diffusion.topology.settings import TopologySettings


@pytest.mark.parametrize(("hops", "edge_count"), [(1, 9), (2, 18), (None, 36)])
def test_nodes_within_hops_are_connected(hops, edge_count):
    ring = TopologySettings(shape="ring", nodes=9).build_graph({})
    assert len(ring.connect_within_hops(hops).edges) == edge_count
