"""Files as loggers and laboratories write them, from the file's bytes to the rows of each node."""

import numpy as np
import pandas as pd
import pytest

import dcm
from dcm.diffusion.sources.file_settings import DataFileSettings
from dcm.diffusion.sources.table_layouts import create_layout
from dcm.diffusion.topology.settings import TopologySettings
from dcm.regression.terms import Expansion
from dcm.scenarios.loading import build_scenario
from tests.diffusion.file_fixtures import SIGNED, replace_cell
from tests.diffusion.file_fixtures import SMALL_TABLE as TABLE
from tests.diffusion.fixtures import UNSIGNED
from tests.tables.fixtures import create_xlsx

WIDE = {"layout": "wide"}
STATIONS = TABLE.set_axis(["Brest", "044", "Vannes"], axis=1)
HOURS = pd.date_range("2023-06-01", periods=60, freq="h")


def list_local_hours(start):
    return pd.date_range(start, periods=60, freq="h", tz="America/Chicago").tz_localize(None)


def read_rows(file, taps=1, stored_format=2, **keys):
    """Return the rows and the published copy, after checking that the copy gives the same rows."""
    content = file if isinstance(file, bytes) else file.to_csv(index=False).encode()
    settings = DataFileSettings(file="f.csv", **({} if "layout" in keys else {"target": "y"}), **keys)
    results = []
    for _ in range(2):
        layout = create_layout(settings, content, Expansion("linear", 1, taps), stored_format)
        topology = TopologySettings(shape="complete", nodes=None if layout.labels else 1)
        rows = layout.read_rows(topology.build_graph({}, layout.labels))
        content = layout.project_file().content
        results.append((rows, content))
    np.testing.assert_equal(results[1], results[0])
    return results[0]


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_the_published_copy_keeps_line_numbers_and_omits_what_is_not_read(encoding):
    text = (
        "Secret survey\n\nsite;soil;°C;y;secret\n;;K;mg/l;\n"
        'A;clay;1,5;<0,5;"secret\nnote"\nBad;secret;x;y;\n# secret\nB;sand;2,5;3;\n\nA;sand;-99;1.250;\n'
    )
    keys = {"node": "site", "inputs": ["soil", "°C"], "exclude": ["bad"], "missing": [-99]}
    rows, content = read_rows(text.encode(encoding), encoding=encoding, **keys)
    assert "secret" not in content.decode(encoding).lower()
    assert rows.line_numbers.tolist() == [5, 11, 9]
    assert (rows.readings.tolist(), rows.row_limits[0].tolist()) == ([0.5, 1250, 3], [0.5, -np.inf, -np.inf])
    assert rows.expansion.get_term_names(rows.input_names) == ["const", "soil=sand", "°C"]
    np.testing.assert_array_equal(rows.regressors[:, 1:], [[0, 1.5], [1, np.nan], [1, 2.5]])


def test_limit_and_flag_columns_are_published_and_are_not_inputs():
    table = TABLE.assign(flag=TABLE.index % 7 == 0, top=9.0, note="secret")
    rows, content = read_rows(table, censored="flag", upper="top", exclude=["note"], constant=False)
    assert (rows.input_names, b"secret" in content) == (["a", "b"], False)
    assert (rows.readings <= rows.row_limits[0]).tolist() == table.flag.tolist()
    assert rows.regressors.tolist() == TABLE[["a", "b"]].to_numpy().tolist()


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"time": HOURS, "RECORD": [*range(500, 530), *range(30)], "status": "ok"}, {}),
        ({"time": HOURS, "k": range(60), "serial": "X12"}, {"exclude": ["K", "serial"]}),
        ({"time": HOURS.strftime("%Y%m%d%H")}, {}),
        ({"Time": HOURS.time, "Date": HOURS.date}, {}),
        ({"time": list_local_hours("2023-03-11")}, {"timezone": "America/Chicago"}),
        ({"time": list_local_hours("2023-11-04")}, {"timezone": "America/Chicago"}),
    ],
)
def test_wide_files_give_the_rows_of_the_clean_file(columns, keys):
    expected, _ = read_rows(STATIONS.assign(t=range(60)), lags=[1, 24], **WIDE)
    rows, content = read_rows(STATIONS.assign(**columns), lags=[1, 24], **WIDE, **keys)
    np.testing.assert_equal(rows, expected)
    assert not any(name in content for name in (b"RECORD", b"status", b"serial"))


def test_wide_limits_and_lags_are_on_the_log_scale():
    content = b"t,A,B\n1,<2,8\n2,4,0\n3,5,>9\n"
    rows, _ = read_rows(content, transform="log", lower=1, **WIDE)
    np.testing.assert_allclose(np.exp(rows.regressors[2:, 1]), [2, 8, 4, 1])
    np.testing.assert_allclose(np.exp(rows.row_limits), [[2, 1, 1, 1, 1, 1], [*[np.inf] * 5, 9]])


def test_notations_of_a_station_number_are_one_node():
    rows, _ = read_rows(TABLE.assign(n=["00044", "7", "44", "7.0"] * 15), node="n", exclude=[7])
    assert rows.nodes.tolist() == [0] * 30


REJECTED_FILES = {
    "line 26, column t: .* out of order .* data.time": (TABLE.assign(t=HOURS.time), {"time": "t"}),
    "line 28, .* occurs twice, also on line 27.* data.timezone": (
        TABLE.assign(t=list_local_hours("2023-11-04")),
        {"time": "t", "taps": 2},
    ),
    "line 32, .* out of order": (TABLE.assign(t=np.roll(HOURS, 30)), {"time": "t", "shuffle": False}),
    "line 28, .* sets its clocks forward.* data.timezone": (
        STATIONS.assign(t=list_local_hours("2023-03-11")),
        WIDE,
    ),
    "line 8, .* without separators": (STATIONS.assign(t=np.arange(60) // 6 * 40 + np.arange(60) * 10), WIDE),
    "line 2, column k: .* row counter.* data.exclude": (STATIONS.assign(t=HOURS, k=range(60)), WIDE),
    "line 2, column hour: .* data.exclude": (STATIONS.assign(t=HOURS, hour=HOURS.hour % 5), WIDE),
    "columns 044 and 44 name one station": (STATIONS.assign(t=HOURS, **{"44": TABLE.a}), WIDE),
    "line 5, column a: .* add -9999 to data.missing": (replace_cell(TABLE, 3, "a", -9999), {}),
    "line 3, column nd: .* data.censored": (TABLE.assign(nd=TABLE.index % 2), {}),
}


@pytest.mark.parametrize("message", REJECTED_FILES)
def test_a_file_that_would_be_misread_is_rejected_except_in_format_1(message):
    table, keys = REJECTED_FILES[message]
    with pytest.raises(dcm.InputError, match=message):
        read_rows(table, **keys)
    rows, _ = read_rows(table, stored_format=1, **keys)
    assert rows.times is None or (np.diff(rows.times) >= 0).all()


def test_format_1_reads_hour_stamps_as_numbers():
    rows, _ = read_rows(STATIONS.assign(t=HOURS.strftime("%Y%m%d%H")), stored_format=1, **WIDE)
    assert rows.times[-1] == 2023060311 - 2023060100


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"exclude": ["c"]}, "data.exclude: f.csv: unknown column or node 'c'"),
        ({"exclude": ["y"]}, "another key of .data. names column y"),
        ({"node": "n", "exclude": ["p", "q"]}, "lists every node"),
        ({"lower": "y"}, "data.lower: y is the target"),
        ({"encoding": "hex"}, "data.encoding: 'hex' is not a text encoding"),
    ],
)
def test_invalid_keys_are_rejected(keys, message):
    with pytest.raises(dcm.InputError, match=message):
        read_rows(TABLE.assign(n=["p", "q"] * 30), **keys)


@pytest.mark.parametrize("kind", ["data frame", "workbook"])
def test_a_run_publishes_a_csv_file_that_audits(kind, tmp_path):
    table = TABLE.assign(owner="secret")
    data = {"file": table, "target": "y", "exclude": ["owner"]}
    if kind == "workbook":
        data |= {"file": tmp_path / "book.xlsx", "sheet": "May"}
        rows = [table.columns, *table.to_numpy().tolist()]
        data["file"].write_bytes(create_xlsx({"May": dict(enumerate(rows, 3))}))
    result = dcm.run({"kind": "diffusion", **UNSIGNED, **SIGNED, "data": data}, out=tmp_path / "run")
    expected = np.linalg.lstsq(np.column_stack([np.ones(60), TABLE.a, TABLE.b]), TABLE.y)[0]
    np.testing.assert_allclose(list(result.summary["batch"]["coefficients"].values()), expected, rtol=1e-6)
    assert not any(b"secret" in path.read_bytes() for path in (tmp_path / "run").glob("*.*"))
    assert dcm.audit(tmp_path / "run").sound


def test_a_format_1_scenario_reads_a_likely_code_as_a_number():
    content = replace_cell(TABLE, 3, "a", -9999).to_csv(index=False).encode()
    keys = {"kind": "diffusion", **UNSIGNED, "data": {"file": "f.csv", "target": "y"}}
    scenario = build_scenario(keys, "scenario", lambda _: content, stored_format=1)
    assert scenario.experiment.source.training_rows.regressors.min() == -9999


def test_taps_do_not_span_a_gap_in_regular_times():
    rows, _ = read_rows(TABLE.assign(time=HOURS).drop([20, 21]), taps=3, time="time")
    assert np.flatnonzero(np.isnan(rows.regressors).any(axis=1)).tolist() == [0, 1, 20, 21]
    rows, _ = read_rows(TABLE.assign(time=pd.bdate_range("2024-01-01", periods=60)), taps=3, time="time")
    assert np.flatnonzero(np.isnan(rows.regressors).any(axis=1)).tolist() == [0, 1]
    with pytest.raises(dcm.InputError, match=r"set data\.timezone"):
        read_rows(TABLE.assign(time=list_local_hours("2024-03-09")), taps=2, time="time")


def test_the_edges_of_an_excluded_node_are_dropped():
    data = {"file": STATIONS.assign(time=HOURS), **WIDE, "exclude": [44]}
    edges = [["Brest", "044"], [44, "Vannes"], ["Vannes", "Brest"]]
    scenario = dcm.load({"kind": "diffusion", **UNSIGNED, "data": data, "topology": {"edges": edges}})
    assert scenario.experiment.graph.edges.tolist() == [[0, 1]]


def test_predict_reads_a_declared_code_as_missing():
    data = {"file": TABLE, "target": "y", "missing": [-9999]}
    result = dcm.run({"kind": "diffusion", **UNSIGNED, "data": data})
    assert np.isnan(result.predict({"a": [-9999, 0.5], "b": 0})).tolist() == [True, False]
