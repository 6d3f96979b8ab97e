"""The columns of nodes.csv for a `znn` run: whether a node attacked, and its last estimate of X."""

import math
from collections.abc import Collection, Mapping, Sequence

from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.round import RoundResult
from dcm.messages.serialization import unpack_matrix
from dcm.numerics.array_types import FloatArray
from dcm.storage.formatting import CsvValue
from dcm.znn.blending import Candidate
from dcm.znn.computation import ZnnComputation
from dcm.znn.round_state import RunSetup


class NodeEstimates:
    def __init__(
        self,
        setup: RunSetup,
        attacks_by_node: Mapping[str, Sequence[ScheduledAttack]],
        twin_names: Collection[str],
    ) -> None:
        self._setup, self._attacks_by_node, self._twin_names = setup, attacks_by_node, twin_names
        problem = setup.problem
        self.solution_columns = list(map(problem.get_entry_column, range(math.prod(problem.solution_shape))))
        self._X, self._round_count = problem.initial, 0
        self._last_results: dict[str, tuple[FloatArray, int, bytes]] = {}
        """By worker: the X from which it last computed a step, its group, and that serialized result."""
        self._groups_by_aggregator: Mapping[str, int] = {}
        self._candidates: Sequence[Candidate] = ()

    def add_round(self, round_result: RoundResult, computation: ZnnComputation) -> None:
        """`computation` is that of the next round."""
        for group_results in round_result.groups:
            for result in group_results.results:
                self._last_results[result.sender] = (self._X, group_results.group, result.payload)
        self._X, self._round_count = computation.state.X, round_result.record.round + 1
        self._groups_by_aggregator = round_result.next_round.committee.groups
        self._candidates = computation.candidates

    def get_node_columns(self, node_name: str) -> Mapping[str, CsvValue]:
        estimate = self._compute_final_estimate(node_name)
        values = [None] * len(self.solution_columns) if estimate is None else estimate.ravel().tolist()
        attacks = self._attacks_by_node.get(node_name, ())
        has_attacked = any(attack.start < self._round_count for attack in attacks)
        return {
            "attacked": node_name in self._twin_names or has_attacked,
            **dict(zip(self.solution_columns, values, strict=True)),
        }

    def _compute_final_estimate(self, node_name: str) -> FloatArray | None:
        """Return X + θ for a worker's last step θ, or the last candidate of an aggregator's group."""
        if node_name in self._last_results:
            X, worker_group, payload = self._last_results[node_name]
            result = unpack_matrix(payload, self._setup.result_shapes[worker_group - 1])
            return None if result is None else X + self._setup.sum_iterations(result)
        group = self._groups_by_aggregator.get(node_name)
        return None if group is None else self._candidates[group - 1].X
