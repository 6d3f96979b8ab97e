import pytest

import dcm
from dcm.diffusion.topology.settings import TopologySettings


def build_graph(content):
    return TopologySettings(file="edges.csv").build_graph({"edges.csv": content})


@pytest.mark.parametrize(
    ("content", "names"),
    [
        (b"from,to\n3,1\n1,2\n2,1\n", ["n1", "n2", "n3"]),
        (b"km;to;from\n4;Brest;Rennes\n5;Vannes;Brest\n", ["Rennes", "Brest", "Vannes"]),
        (b"id,Source,Target\n1,A,B\n2,B,C\n", ["A", "B", "C"]),
        (b"from,to\n044,073\n73,91\n", ["044", "73", "91"]),
        (b"a,b\n2201,2209\n2209,5600\n", ["2201", "2209", "5600"]),
        (b"from,to\n2.0,3\n1.0,2\n", ["n1", "n2", "n3"]),
        ("from,to\nBrest,Bre\u0301hat\nBr\xe9hat,Vannes\n".encode(), ["Brest", "Br\xe9hat", "Vannes"]),
    ],
)
def test_edge_file_defines_the_nodes(content, names):
    graph = build_graph(content)
    assert (list(graph.names), len(graph.edges)) == (names, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"from,to\n1,2\n2,\n", "line 3, column to"),
        (b"from,to\n1,2\n2,NaN\n", "line 3, column to: 'NaN' marks a missing value"),
        (b"from,to\n#REF!,2\n2,3\n", "line 2, column from: '#REF!' marks a missing value"),
        (b"from,to\nBrest,Rennes\nRennes,brest\n", "'brest' is spelt 'Brest'"),
        (b",A,B,C\nA,0,1,0\nB,1,0,1\nC,0,1,0\n", "line 1: .* columns named from and to"),
        (b"id,a,b\n1,1,2\n2,2,3\n", "columns id and a do not appear"),
        (b"1,2\n2,3\n", "put column names above"),
        (b"Brest,Rennes\nRennes,Vannes\n", "add the header from,to"),
    ],
)
def test_invalid_edge_file_is_rejected(content, message):
    with pytest.raises(dcm.InputError, match=message):
        build_graph(content)


@pytest.mark.parametrize("names", [["001", "002", "003"], ["1", "2", "3"]])
@pytest.mark.parametrize("rows", [b"1,3\n3,2\n", b"01,03\n03,02\n"])
def test_zero_padded_numbers_match_the_nodes_of_the_data(rows, names):
    graph = TopologySettings(file="edges.csv").build_graph({"edges.csv": b"from,to\n" + rows}, names)
    assert graph.edges.tolist() == [[0, 2], [1, 2]]
