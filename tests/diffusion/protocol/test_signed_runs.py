"""End-to-end tests of a signed diffusion run: its ledger, its audit and `dcm show`."""

import pytest

import dcm
from dcm.diffusion.engine.monte_carlo import run_trials
from tests.diffusion.fixtures import SIGNED, load_scenario

PLUGIN = """
@dcm.combine_rule
def nearby(node, inbox, *, radius: float = 0.2):
    for peer in range(1, len(inbox.trust)):
        if np.sum((inbox.messages[peer] - inbox.messages[0]) ** 2) > radius**2:
            inbox.trust[peer] = 0.0
    dcm.average(node, inbox)

@dcm.diffusion_attack
def flip(draws, *, gain: float = 1.0):
    return dcm.Forgery(offset=0 * draws, scale=-gain)
"""


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    path = tmp_path_factory.mktemp("diffusion") / "run"
    dcm.run(load_scenario(SIGNED, ledger="embedded", attacks=[{"kind": "link", "nodes": ["n2"]}]), path)
    return path


def test_audit_reports_the_unsigned_rounds_and_trials(run_directory):
    audit = dcm.audit(run_directory)
    assert (audit.complete, audit.rounds_on_ledger) == (True, 30)
    assert any("rounds 30 to 59 of trial 1, and trials 2 to 3" in note for note in audit.not_checked)


def test_show_lists_the_rejections(run_directory):
    overview, *_, results = dcm.show(run_directory, round=20)
    assert "rejected n2" in next(row[-1] for row in results.rows if "n1" in row)
    assert dict(overview.rows)["solution"].count("[") == 4
    assert dict(dcm.show(run_directory, node="n2")[0].rows)["marked"].startswith("30 times")


def test_audit_recomputes_the_unsigned_trials(monkeypatch, tmp_path):
    def omit_last_trial(experiment, trial_count, **options):
        return run_trials(experiment, trial_count - 1, **options)

    with monkeypatch.context() as patch:
        patch.setattr("dcm.diffusion.metrics.run_trials", omit_last_trial)
        dcm.run(load_scenario(SIGNED), tmp_path / "run")
    finding = dcm.audit(tmp_path / "run").finding
    assert (finding.file, finding.rule) == ("rounds.csv", "reported")


def test_run_with_a_plugin_and_an_edge_file_passes_the_audit(plugin, tmp_path):
    plugin(PLUGIN)
    (tmp_path / "edges.csv").write_text("from,to\nBrest,Rennes\nRennes,Vannes\nVannes,Brest\n")
    overrides = {
        "topology": {"file": str(tmp_path / "edges.csv")},
        "data": {},
        "estimator.combine": "nearby",
        "attacks": [{"kind": "flip", "nodes": ["Brest"], "start": 200}],
        "rounds": 600,
    }
    result = dcm.run(load_scenario(SIGNED | overrides), tmp_path / "run")
    rejected_shares = {row["node"]: row["rejected_share"] for row in result.nodes}
    assert result.summary["honest_msd_db"] < -28
    assert rejected_shares["Brest"] == pytest.approx(2 / 3, abs=0.01)
    assert dcm.audit(tmp_path / "run").complete
