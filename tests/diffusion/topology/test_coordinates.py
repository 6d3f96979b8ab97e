import numpy as np
import pytest

import dcm
from dcm.diffusion.topology.settings import TopologySettings


def build_graph(text, labels=None, **keys):
    settings = TopologySettings(coordinates="stations.csv", **keys)
    return settings.build_graph({"stations.csv": text.encode()}, labels)


@pytest.mark.parametrize(
    "cells",
    ["48°51'18N;3°00'36W", "48° 51′ 18″ N;W 3° 0,6'", "48,855;-3,01", "48:51:18;-3:00:36", "48.855N;356.99"],
)
def test_every_angle_notation_gives_the_same_point(cells):
    latitude, longitude = np.radians([48.855, -3.01])
    expected = [np.cos(latitude) * np.cos(longitude), np.cos(latitude) * np.sin(longitude), np.sin(latitude)]
    graph = build_graph(f"id;Latitude;Longitude\nA;{cells}\n")
    assert graph.coordinates[0] == pytest.approx(expected, abs=1e-12)


def test_nearest_stations_of_the_data_are_found_across_the_date_line():
    text = "name,id,lat,lon\nw,1,0,179\nx,2,0,-179\nunused,9,,\ny,3,0,172\nz,4,0,-170\n"
    assert build_graph(text, ["4", "3", "2", "1"], neighbours=1).edges.tolist() == [[0, 2], [1, 3], [2, 3]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("A,48°61'N,3°W\nB,1°N,1°E", "line 2, column lat"),
        ("A,1°N,1°E\nB,3°W,48°N", "line 3, column lat"),
        ("A,1,1\nB,91,1", "line 3, column lat"),
        ("A,1,1\nB,1,", "line 3, column lon"),
        ("A,1,1\nC,2,2", "node 'B' is missing"),
        ("A,1,1\nB,2,2\nA,3,3", "line 4, column id"),
    ],
)
def test_invalid_coordinates_are_rejected(rows, message):
    with pytest.raises(dcm.InputError, match=message):
        build_graph(f"id,lat,lon\n{rows}\n", ["A", "B"])


@pytest.mark.parametrize("code", ["22016001.0", "22 016 001", "2.2016001E+07"])
def test_station_code_formatted_as_a_number_is_matched(code):
    assert build_graph(f"id,x,y\n7,0,0\n{code},3,4\n", ["22016001"]).coordinates.tolist() == [[3, 4]]


def test_zero_padded_numbers_match_and_units_are_skipped():
    graph = build_graph("id,x,y\n,m,m\n00044,1,2\n73,3,4\n", ["0073", "44"])
    assert graph.coordinates.tolist() == [[3, 4], [1, 2]]


def test_row_numbers_that_also_match_the_nodes_are_rejected():
    with pytest.raises(dcm.InputError, match="columns no and id both hold"):
        build_graph("no,id,x,y\n1,002,1,2\n2,001,3,4\n", ["1", "2"])


def test_a_missing_value_code_is_rejected_only_in_a_station_of_the_data():
    text = "id,x,y\nA,1,-1\nB,-9999,-9999\nC,4,99\nD,2,3\n"
    with pytest.raises(dcm.InputError, match=r"line 3, column x: '-9999' .* missing value"):
        build_graph(text)
    assert build_graph(text, ["A", "C", "D"]).coordinates.tolist() == [[1, -1], [4, 99], [2, 3]]
