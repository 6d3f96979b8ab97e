"""Released runs whose records do not cover every signed round."""

import pytest

import dcm
from tests.runs.test_formats import FORMAT_1


@pytest.mark.parametrize("name", ["long-partition", "history-gap"])
def test_released_run_with_replayed_rounds_audits(name):
    audit = dcm.audit(FORMAT_1 / name)
    assert (audit.finding, audit.complete) == (None, True)
    assert any("from round 3 on" in note and "compiled trial instead" in note for note in audit.not_checked)
