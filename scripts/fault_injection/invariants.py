"""Running one random scenario of any family, and checking the invariants that hold for all of them."""

import tempfile
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import dcm
from dcm.consensus.record import Record
from dcm.consensus.round import RoundResult
from fault_injection.committee_check import find_committee_violations
from fault_injection.deposit_check import find_burned_deposits
from fault_injection.node_restarts import open_aggregator_factory
from fault_injection.random_scenario import RandomScenario
from fault_injection.retired_keys import RetiredVoteInjector


class InvariantViolation(Exception):
    """The message starts with the name of the violation."""


class RunOptions(NamedTuple):
    """The campaign's options, which a family passes on to `run_and_check`."""

    output_directory: Path | None = None
    is_isolated: bool = True
    has_ledger: bool = True


def run_and_check(
    scenario: RandomScenario,
    options: RunOptions,
    check_round: Callable[[RoundResult], None],
    is_expected_stop: Callable[[str], bool] = lambda reason: False,
    check_result: Callable[[dcm.Result], None] | None = None,
    **deploy_arguments: Any,
) -> Counter[str]:
    """Run `scenario` and audit it, and return its event counts. Raises InvariantViolation.

    The callbacks hold the family's own invariants. `check_result` runs while the run directory exists.
    """
    event_counts = Counter[str]()
    record_digests: list[bytes] = []
    records: list[Record] = []

    def watch_round(round_result: RoundResult) -> None:
        record_digests.append(round_result.next_round.previous_digest)
        records.append(round_result.record)
        _check_accusations(scenario, round_result)
        check_round(round_result)

    settings = scenario.settings | ({} if options.has_ledger else {"ledger": "none"})
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_directory = options.output_directory or Path(temporary_directory, "run")
        with (
            dcm.deploy(settings, output_directory, **deploy_arguments) as deployment,
            open_aggregator_factory(
                deployment.scenario,
                scenario.restart_probability,
                scenario.replacement_restart_probability,
                event_counts,
            ) as factory,
        ):
            try:
                result = deployment.run(
                    threads=1,
                    watch=watch_round,
                    isolated=options.is_isolated,
                    aggregator_factory=lambda name, create_first_round: RetiredVoteInjector(
                        factory(name, create_first_round), deployment.private_keys
                    ),
                )
            except dcm.Stopped as stopped:
                # The simulator compares the records that all nodes commit, and stops at a fork.
                result, reason = stopped.result, stopped.result.summary["reason"]
                if reason.startswith("fork"):
                    raise InvariantViolation(reason) from None
                if not (deployment.recorder.statistics.is_final and is_expected_stop(reason)):
                    raise InvariantViolation(f"stalled: {reason}") from None
            if deployment.lagging_aggregators:
                raise InvariantViolation(f"stalled: {deployment.lagging_aggregators[0]} never caught up")
            decisions = map(deployment.recorder.evidence.read_decision, range(len(records)))
            for violation in find_committee_violations(deployment.genesis_config, decisions):
                raise InvariantViolation(violation)
        audit = dcm.audit(output_directory, expect_head=record_digests[-1].hex(), threads=1)
        if not audit.sound:
            raise InvariantViolation(f"audit: {audit.finding}")
        if check_result:
            check_result(result)
    # The audit has compared each digest on the chain with the evidence, and the head ties that to this run.
    if options.has_ledger and audit.rounds_on_ledger != len(record_digests):
        raise InvariantViolation(
            f"chain: it has {audit.rounds_on_ledger} of {len(record_digests)} certified rounds"
        )
    # `cluster` can silence honest workers, so a scenario with stake cannot use it.
    if scenario.settings.get("aggregation", {}).get("screen") != "cluster":
        event_counts.update(_check_deposits(scenario, records))
    summary = result.summary
    event_counts.update(
        {
            "rounds": summary["rounds"],
            "view changes": summary["view_changes"],
            "workers silenced": len(summary["silenced"]),
            "replacements": len(summary.get("replaced_aggregators", ())),
            "aggregators proven faulty": len(summary["faulty_aggregators"]),
        }
    )
    return event_counts


def check_marks(scenario: RandomScenario, round_result: RoundResult) -> None:
    """Raise InvariantViolation if the round marks or silences an honest worker."""
    record = round_result.record
    if honest_workers := {*round_result.content.marked, *record.silenced} - scenario.attacking_workers:
        raise InvariantViolation(
            f"false accusation: round {record.round} marks or silences the honest {min(honest_workers)}"
        )


def _check_accusations(scenario: RandomScenario, round_result: RoundResult) -> None:
    for fault in round_result.faults:
        if fault.aggregator not in scenario.faulty_aggregators:
            raise InvariantViolation(f"false accusation: the honest {fault.describe()}")


def _check_deposits(scenario: RandomScenario, records: Sequence[Record]) -> dict[str, int]:
    burned = find_burned_deposits(records)
    if honest_workers := burned - scenario.attacking_workers:
        raise InvariantViolation(f"deposit: the contract burns that of the honest {min(honest_workers)}")
    deposit_count = sum(len(record.admitted) for record in records)
    return {"deposits burned": len(burned), "deposits refunded": deposit_count - len(burned)}
