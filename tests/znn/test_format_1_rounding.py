from pathlib import Path

import dcm

FORMAT_1 = Path(__file__).parents[1] / "runs" / "formats" / "1"


def test_released_run_audits_with_its_cluster_fallback_and_unpreconditioned_square_p(plugin):
    # Two of three workers collude, so the released `verify` marked the honest one. P has condition 5,000.
    plugin((FORMAT_1 / "step_model.py").read_text())
    audit = dcm.audit(FORMAT_1 / "step-model")
    assert (audit.finding, audit.complete, audit.rounds) == (None, True, 4)
