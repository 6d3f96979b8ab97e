from dcm.reports.html_tables import build_nested_tables


def test_nested_fields_become_separate_tables():
    summary = {
        "sigma": 1122.0217,
        "coefficients": {"<b>educ": 80.64561, "const": 965.3},
        "batch": {"rounds": 3, "fit": {"educ": {"nodes": 1.0, "batch": 1.5}, "age": {"nodes": 2.0}}},
        "matrix": [[1, 2], [3, 4]],
    }
    tables = {table.title: table for table in build_nested_tables("Summary", summary, "summary.json")}
    assert tables["Summary"].rows == [["sigma", "1122"]]
    assert tables["coefficients"].rows == [["<b>educ", "80.646"], ["const", "965.3"]]
    assert tables["batch: fit"].header == ["", "nodes", "batch"]
    assert tables["batch: fit"].rows == [["educ", "1", "1.5"], ["age", "2", ""]]
    assert tables["matrix"].rows == [["1", "1, 2"], ["2", "3, 4"]]
