"""Runs an unsigned cell without messages and votes, where they cannot affect its result.

On a faultless network with honest aggregators, each record follows from one result of every active worker.
The loop therefore passes the workers' results straight to the `Computation` that aggregators use. If timing
or the roster's limits could matter, as when a worker withholds its result, the simulator runs the cell.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol, cast, runtime_checkable

from dcm.consensus.aggregator import CertifiedRound
from dcm.consensus.computation import Computation, GroupResults
from dcm.consensus.quorum import Certificate
from dcm.consensus.record import Decision, Proposal, Record
from dcm.consensus.record_limits import RECORD_LIMITS
from dcm.consensus.round import Round, RoundResult
from dcm.messages.envelope import MessageKind, SignedMessage, VotePayload
from dcm.runs.result import Result
from dcm.simulation.run import Deployment, run
from dcm.storage.run_directory import CURRENT_FORMAT
from dcm.workload.scenario import Scenario

_DIRECT_KEYS = {
    *("kind", "name", "seed", "signature", "ledger", "rounds", "duration", "period"),
    *("equation", "groups", "aggregation", "attacks", "steady_state_start", "settling_threshold"),
}
"""The keys that cannot affect the messages' timing or the roster. Every other one must have its default."""

# The statistics read only the view, which is 0 without faults.
_EMPTY_DECISION = Decision(Proposal(b"", ()), Certificate(VotePayload(view=0, digest=bytes(32)), ()))


@runtime_checkable
class DirectWorker(Protocol):
    """A worker whose results depend on the round's state, and on no other message."""

    def compute_direct_results(self, computation: Computation, /) -> Sequence[tuple[str, bytes]]:
        """Return the sender and payload of each result with which it would answer this round's request."""


def run_cell_scenario(scenario: Scenario) -> Result:
    """Return or raise what `dcm.run` does, except that `head` may be no record's digest."""
    with Deployment(scenario) as deployment:
        if not (workers := _create_direct_workers(deployment)):
            return deployment.run(threads=1)
        statistics = deployment.recorder.statistics
        while not statistics.is_final and (round_result := _run_round(statistics.next_round, workers)):
            statistics.add_round(CertifiedRound(_EMPTY_DECISION, round_result))
        if statistics.is_final:
            return deployment.recorder.finish(thread_count=1)
    return run(scenario, threads=1)


def _create_direct_workers(deployment: Deployment) -> dict[str, DirectWorker] | None:
    """Return None if the scenario needs the simulator."""
    scenario, workload = deployment.scenario, deployment.workload
    first_round = deployment.recorder.statistics.next_round
    if (
        scenario.signature != "none"
        or scenario.stored_format != CURRENT_FORMAT
        or not scenario.model_dump(exclude_defaults=True).keys() <= _DIRECT_KEYS
        or any(map(workload.get_attacks, first_round.committee.names))
    ):
        return None
    workers: dict[str, DirectWorker] = {}
    for name, group in workload.founders:
        worker = workload.create_worker(name, group, first_round.committee, first_round.roster.keys)
        if not isinstance(worker, DirectWorker):
            return None
        workers[name] = worker
    return workers


def _run_round(current_round: Round, workers: Mapping[str, DirectWorker]) -> RoundResult | None:
    """Return None if the round needs the simulator."""
    computation, roster = cast(Computation, current_round.computation), current_round.roster
    round_number, max_result_size = current_round.number, computation.max_result_size
    groups = []
    for group in range(1, len(roster.capacity) + 1):
        results = []
        for name in sorted(roster.active.get(group, ())):
            match workers[name].compute_direct_results(computation):
                case [(sender, payload)] if sender == name and len(payload) <= max_result_size:
                    results.append(SignedMessage(MessageKind.RESULT, round_number, name, payload, b"", b""))
                case _:
                    return None
        groups.append(GroupResults(group, results, computation.compute_findings(group, results)))
    content, body, annex, offenders, next_computation = computation.aggregate_groups(groups)
    silenced = tuple(sorted(offenders))
    if silenced and RECORD_LIMITS.limit_silencings(silenced) != silenced:
        return None
    head, next_roster = current_round.previous_digest, roster.silence_workers(silenced, round_number)
    record = Record(round_number, head, next_computation.is_finished, (), silenced, (), b"", body)
    next_round = Round(
        current_round.committee, current_round.scheme, next_roster, next_computation, head, round_number + 1
    )
    return RoundResult(_EMPTY_DECISION.proposal, record, content, annex, groups, (), next_round)
