import numpy as np

import dcm
from dcm.reports.run_page import build_run_page
from tests.support.page_queries import find_figure, read_svg_texts
from tests.support.runs import run_signed, run_unsigned

NODE_NAMES = ["<script>", "$x^$", "=1+1", "北京"]


def test_report_identifies_the_attacker_and_the_signed_rounds(tmp_path):
    edges = [[source, target] for source in NODE_NAMES for target in NODE_NAMES if source < target]
    scenario = {
        "kind": "diffusion",
        "topology": {"edges": edges},
        "estimator": {"adapt": "lms", "combine": "wsvdd"},
        "attacks": [{"kind": "link", "nodes": ["$x^$"], "size": 5}],
    }
    result = run_signed(scenario, tmp_path / "run", rounds=40, signed_rounds=10, trials=2, ledger="none")
    html = dcm.report(result.path).read_text()
    assert "computed again from the seed: rounds 10 to 39 of trial 1, and trial 2" in html
    assert "<script>" not in html
    assert set(NODE_NAMES) <= set(read_svg_texts(result.path / "figures/topology.svg"))

    page = build_run_page(result.path)
    assert (find_figure(page, "learning").figure.axes[0].lines[1].get_ydata() == result.honest_msd_db).all()
    axes = find_figure(page, "rejections").figure.axes[0]
    most_rejected_index = np.ma.filled(axes.images[0].get_array(), 0).sum(axis=0).argmax()
    assert axes.get_xticklabels()[most_rejected_index].get_text() == "▲ $x^$"
    inspector_data = page.build_inspector_data(0)
    assert (inspector_data["round_count"], inspector_data["certified_round_count"]) == (40, 10)


def test_large_graph_is_truncated(tmp_path):
    scenario = {"kind": "diffusion", "topology": {"shape": "ring", "nodes": 2500}}
    page = build_run_page(run_unsigned(scenario, tmp_path / "run", rounds=4).path)
    assert [figure.name for figure in page.figures] == ["learning", "topology"]
    assert "2,000 of 2,500 nodes" in find_figure(page, "topology").caption
    assert page.banner.status == "unaudited"
