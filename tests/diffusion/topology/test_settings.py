import pytest

import dcm
from tests.diffusion.fixtures import load_scenario


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"topology.clusters.3": [12, 13, 14]}, "omits n15"),
        ({"topology.clusters": [[1, 15], list(range(2, 15))]}, "cluster 1 is disconnected.*n1 to n15"),
        ({"topology": {"edges": [[1, 2], [3, 4]]}}, "the graph is disconnected.*n1 to n3"),
        ({"topology": {"shape": "geometric", "nodes": 50, "radius": 0.01}}, "increase topology.radius"),
        ({"topology": {"shape": "complete", "nodes": 5000}}, "12,497,500 edges"),
        ({"topology": {"edges": [[1, 10**30]]}}, "the limit is 100,000"),
        ({"topology": {"edges": [[0, 1]]}}, "topology.edges.1.1: .*number from 1"),
        ({"topology.shape": "ring"}, "not shape and edges"),
    ],
)
def test_invalid_topology_is_rejected(overrides, message):
    with pytest.raises(dcm.InputError, match=message):
        load_scenario(overrides)
