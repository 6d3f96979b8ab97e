import numpy as np
import pytest

import dcm
from tests.diffusion.file_fixtures import SMALL_TABLE as TABLE
from tests.diffusion.file_fixtures import WIDE_TABLE, load_file_source, replace_cell

WIDE = {"layout": "wide"}


def test_spreadsheet_locale_does_not_change_the_rows(tmp_path):
    german_text = "Messwerte\n\n" + TABLE.to_csv(index=False, sep=";", decimal=",").upper()
    expected, actual = (load_file_source(tmp_path, table).training_rows for table in (TABLE, german_text))
    assert all(map(np.array_equal, expected, actual, strict=True))


def test_labels_remain_text_and_taps_do_not_cross_nodes(tmp_path):
    table = TABLE.assign(site=["007", "1e3"] * 30, t=np.arange(60)[::-1])
    source = load_file_source(tmp_path, table, {"estimator.taps": 2}, node="site", time="t", inputs=["a"])
    assert (source.node_names, source.row_counts["incomplete"]) == (["007", "1e3"], 2)
    assert source.training_rows.regressors[0].tolist() == [1, TABLE.a[56], TABLE.a[58]]


def test_lags_follow_the_times_and_skip_missing_values(tmp_path):
    table = replace_cell(WIDE_TABLE, 1, "Vannes", "NA").drop(index=30)[::-1]
    source = load_file_source(
        tmp_path, table, {"topology.shape": "ring"}, layout="wide", lags=[1], neighbour_lags=[2], lower=-0.8
    )
    u, values, nodes, _ = source.training_rows
    brest, rennes, vannes = WIDE_TABLE.iloc[:, :3].clip(lower=-0.8).T.to_numpy()
    assert source.terms == ["const", "lag_1", "neighbour_lag_2"]
    assert values[nodes == 0].tolist() == np.delete(brest, [0, 1, 30, 31, 32]).tolist()
    assert u[:2].tolist() == [[1, brest[1], (rennes[0] + vannes[0]) / 2], [1, brest[2], rennes[1]]]


@pytest.mark.parametrize(
    ("table", "data", "message"),
    [
        (TABLE, {"target": "yy"}, "unknown column 'yy': did you mean 'y'"),
        (TABLE, {"inputs": ["a", "y"]}, "column y occurs twice"),
        (replace_cell(TABLE, 3, "b", "high"), {}, "line 5, column b: 'high' is not a number"),
        (replace_cell(TABLE, 3, "b", 9.9e99), {}, "line 5, column b: .* exceeds"),
        (TABLE.assign(const=1), {}, "name of the constant"),
        (replace_cell(TABLE.assign(n="x"), 8, "n", ""), {"node": "n"}, "line 10, column n"),
        (replace_cell(TABLE.assign(n="x"), 8, "n", "X"), {"node": "n"}, "'X' is spelt 'x' above"),
        (TABLE.rename(columns={"b": ""}), {}, "column 2 has values but no name"),
        (TABLE.assign(note="ok"), {}, "column note: .* unless data.inputs is set"),
        (WIDE_TABLE.rename(columns={"time": "hour"}), WIDE, "data.time is missing"),
        (replace_cell(WIDE_TABLE, 4, "time", 30), WIDE, "line 6, column time: '30' occurs twice"),
        (
            replace_cell(WIDE_TABLE, 4, "time", 44),
            WIDE,
            "line 6, column time: .* not a whole number of periods",
        ),
    ],
)
def test_invalid_file_error_names_the_row_or_column(table, data, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        load_file_source(tmp_path, table, **data)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"estimator.basis": "legendre"}, "line 2, column c: '5' is outside the range of the legendre basis"),
        ({"estimator.basis": "hermite", "estimator.taps": 20}, "The limit is 200 weights"),
        ({"data.node": "Y"}, "data.node: Y is the target"),
        ({"data.node": "c", "topology.nodes": 4}, "nodes = 4, but the file has 5"),
        ({"data.node": "c", "topology.edges": [[5, 6], [6, 12]]}, "must join the data's nodes"),
    ],
)
def test_settings_that_conflict_with_the_file_are_rejected(overrides, message, tmp_path):
    with pytest.raises(dcm.InputError, match=message):
        load_file_source(tmp_path, TABLE.assign(c=np.arange(60) % 5 + 5), overrides)


def test_column_named_like_a_derived_term_is_rejected(tmp_path):
    with pytest.raises(dcm.InputError, match=r"column a\[-1\] has the name of a term"):
        load_file_source(tmp_path, TABLE.rename(columns={"b": "a[-1]"}), {"estimator.taps": 2})


@pytest.mark.parametrize(("table", "column", "data"), [(TABLE, "a", {}), (WIDE_TABLE[::-1], "Brest", WIDE)])
def test_overflowing_term_is_not_treated_as_missing(table, column, data, tmp_path):
    table = replace_cell(table, table.index[3], column, 1e30)
    with pytest.raises(dcm.InputError, match=f"line 5, column {column}: .* gives a term that exceeds"):
        load_file_source(tmp_path, table, {"estimator.basis": "hermite", "estimator.order": 13}, **data)
