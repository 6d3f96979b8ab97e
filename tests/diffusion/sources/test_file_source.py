import numpy as np
import pytest

import dcm
from tests.diffusion.file_fixtures import SMALL_TABLE as TABLE
from tests.diffusion.file_fixtures import WIDE_TABLE, load_file_source

# Round-robin assignment to five nodes makes c constant within each node.
TABLE_WITH_CYCLE = TABLE.assign(c=np.arange(60) % 5 + 5)


def test_rows_are_assigned_round_robin_and_used_once_per_pass(tmp_path):
    generate_block = load_file_source(tmp_path, TABLE[:58], passes=1).open_stream(np.random.default_rng(0))
    readings = np.concatenate([generate_block(5).measurements, generate_block(7).measurements])
    for node in range(5):
        assert readings[~np.isnan(readings[:, node]), node].tolist() == TABLE.y[node:58:5].tolist()


def test_each_pass_is_shuffled_independently_of_block_boundaries(tmp_path):
    generate_whole, generate_part = (
        load_file_source(tmp_path, TABLE).open_stream(np.random.default_rng(0)) for _ in range(2)
    )
    readings = generate_whole(24).measurements
    parts = [generate_part(round_count).measurements for round_count in (1, 14, 9)]
    assert np.array_equal(readings, np.concatenate(parts))
    assert np.array_equal(np.sort(readings[:12], axis=0), np.sort(readings[12:], axis=0))
    assert not np.array_equal(readings[:12], readings[12:])


def test_time_series_holds_out_its_latest_rows(tmp_path):
    rows = load_file_source(tmp_path, WIDE_TABLE, layout="wide", holdout=0.2).holdout_rows
    assert rows.values[rows.nodes == 1].tolist() == WIDE_TABLE.Rennes[48:].tolist()


@pytest.mark.parametrize(
    ("table", "overrides", "message"),
    [
        (TABLE.assign(c=np.nan), {}, "no row is complete: c is missing in 60 of 60"),
        (TABLE, {"data.holdout": 0.001}, "holds out no row"),
        (TABLE_WITH_CYCLE, {"estimator.combine": "robust-pool"}, "node n1: c is constant"),
        (
            TABLE_WITH_CYCLE,
            {"estimator.sigma": "per-node", "topology.nodes": 20},
            'node n1: sigma = "per-node" needs',
        ),
    ],
)
def test_insufficient_rows_are_rejected(table, overrides, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        load_file_source(tmp_path, table, overrides)
