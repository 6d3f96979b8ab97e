"""The step from a record's reports to the next RegionHistory."""

from collections.abc import Sequence

import numpy as np

from dcm.consensus.computation import GroupResults, ValidationStage
from dcm.messages.serialization import unpack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.znn.round_state import RoundState
from dcm.znn.screened_results import ScreenedResults, screen_results
from dcm.znn.screening_report import ACCEPTED, RegionFindings, ScreeningReport
from dcm.znn.trust_region.history import GroupCandidates, RegionHistory, project_candidates


def stack_candidates(state: RoundState, screened: ScreenedResults, decisions: str) -> FloatArray:
    """Return X + θ for each accepted step θ."""
    return state.X + np.reshape(screened.list_accepted_steps(decisions), (-1, *state.X.shape))


def advance_history(
    history: RegionHistory,
    state: RoundState,
    groups: Sequence[GroupResults],
    reports: Sequence[ScreeningReport],
) -> RegionHistory:
    """The reports agree on R, e and r up to rounding, so the history takes those of the first."""
    candidates_by_group = {}
    for (group, results, _), report in zip(groups, reports, strict=True):
        decided_results = zip(results, report.decisions, strict=True)
        if workers := [result.sender for result, decision in decided_results if decision == ACCEPTED]:
            findings, reference = _unpack_findings(report)
            screened = screen_results(state, group, results, ValidationStage.SCREEN)
            candidates = stack_candidates(state, screened, report.decisions)
            candidates_by_group[group] = GroupCandidates(
                workers, project_candidates(candidates, reference, findings.projection_factors)
            )
    return history.add_round(*_unpack_findings(reports[0]), candidates_by_group)


def _unpack_findings(report: ScreeningReport) -> tuple[RegionFindings, FloatArray]:
    assert report.region is not None, "the report is verified"
    reference = unpack_matrix(report.region.reference)
    assert reference is not None
    return report.region, reference
