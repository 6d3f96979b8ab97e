"""The replay of a format 1 run directory, whose results have no reception log.

It ends before the first round that some node's results do not cover, and a mismatch is a finding.
"""

from collections.abc import Mapping
from typing import override

from dcm.diffusion.protocol.computation import HISTORY_LENGTH, NodeResult
from dcm.diffusion.protocol.reception_table import RoundReceptions
from dcm.diffusion.protocol.trial_verifier import TrialVerifier
from dcm.numerics.array_types import BoolArray
from dcm.storage.run_directory import EVIDENCE_FILE, AuditFinding


class Format1TrialVerifier(TrialVerifier):
    _has_gap = False

    @override
    def verify_remaining_rounds(self, round_count: int) -> None:
        return

    @override
    def _add_result(self, node_index: int, round_number: int, result: NodeResult | None) -> None:
        if result is None:
            raise self._create_finding(node_index, round_number, "is malformed")
        history = result.received_history
        first_covered_round = history[0][0] if len(history) == HISTORY_LENGTH else 0
        if first_covered_round > self._receptions.reported_rounds[node_index]:
            self._has_gap = True  # the records omit more consecutive results than the history covers
        if not self._has_gap:
            super()._add_result(node_index, round_number, result)

    @override
    def _attribute_faults(
        self, receptions: RoundReceptions, delivered: BoolArray, mismatches: Mapping[int, str]
    ) -> None:
        for node_index, problem in mismatches.items():
            raise self._create_finding(node_index, self.verified_rounds, problem)

    def _create_finding(self, node_index: int, round_number: int, problem: str) -> AuditFinding:
        name = self._experiment.graph.names[node_index]
        return AuditFinding(EVIDENCE_FILE, "estimate", f"the result of {name} {problem}", round_number, name)
