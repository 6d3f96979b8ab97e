"""The result and the report of a stream with uneven samples, whose times are seconds since 1970."""

import numpy as np
import pytest

import dcm
from dcm.plotting.display import configure_matplotlib
from dcm.reports.node_status_plot import plot_node_statuses
from dcm.reports.run_history import NodeStatus
from dcm.reports.run_page import audit_with_history, build_run_page
from tests.support.page_queries import find_figure
from tests.support.runs import UNSIGNED

START_TIME = 1.8e9
ELAPSED_TIMES = np.cumsum([0, 0.125, 0.25, 0.125, 0.0625, 0.125, 0.125, 0.5])
SCENARIO = {
    "kind": "znn",
    "period": 0.125,
    "stream": {"shapes": {"P": [1, 1], "Q": [1]}},
    "groups": [{"model": "znn1", "workers": 1}, {"model": "znn2", "workers": 1}],
    **UNSIGNED,
}


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    rows = [{"t": START_TIME + t, "P": [[2.0]], "Q": [[np.cos(t)]]} for t in ELAPSED_TIMES]
    return dcm.run(SCENARIO, tmp_path_factory.mktemp("stream") / "run", input=rows)


def test_the_opened_stream_equals_the_returned_one_and_has_no_last_error(result):
    assert dcm.open_run(result.path) == result
    assert result.to_dataframe()["error"].isna().tolist() == [False] * 7 + [True]
    assert dcm.reproduce(result.path).differences == []


def test_the_figures_use_the_elapsed_time_of_each_sample(result):
    with configure_matplotlib():
        page = build_run_page(result.path)
    computed, exact = find_figure(page, "solution").figure.axes[0].lines
    np.testing.assert_allclose(computed.get_xdata(), ELAPSED_TIMES + 0.125)
    np.testing.assert_allclose(
        exact.get_xydata(), np.column_stack([ELAPSED_TIMES, np.cos(ELAPSED_TIMES) / 2])
    )
    assert "t − t₀" in page.build_inspector_data(10**6)["columns"]
    assert len(result.plot("solution").axes[0].lines) == 1
    np.testing.assert_allclose(dcm.plot_comparison([result]).axes[0].lines[0].get_xdata(), ELAPSED_TIMES)


def test_the_record_that_ends_the_stream_shows_no_node_as_absent(result):
    _, history = audit_with_history(result.path, None, None, None)
    assert NodeStatus.MISSING not in history.status_changes[:, 2]
    figure = plot_node_statuses(history).figure
    assert figure.axes[0].images[0].get_array().shape[1] == len(ELAPSED_TIMES)
    assert [text.get_text() for text in figure.legends[0].texts] == ["in the record"]
