"""The campaign family `stream`: uneven samples from a source that is late, restarts, stops or equivocates."""

import io
import random
from collections import Counter
from typing import Any, NamedTuple

import msgspec
import numpy as np

import dcm
import fault_injection.source_collusion  # noqa: F401 (registers COLLUSION_ATTACKS)
from dcm.consensus.node_names import name_founding_aggregators
from dcm.consensus.round import RoundResult
from dcm.messages.serialization import Array, decode, unpack_matrix
from dcm.workload.streams import StreamResult
from dcm.znn.screening_report import ScreeningReport
from fault_injection.invariants import InvariantViolation, RunOptions, check_marks, run_and_check
from fault_injection.random_equation import generate_znn_scenario
from fault_injection.random_scenario import RandomScenario

COLLUSION_ATTACKS = ("swap-sample", "swap-sample", "call-everyone", "omit-sample")
TIMEOUT = 600.0
"""Seconds. It is far above every delay of the network and the source, so only a silent source reaches it."""


class Sample(NamedTuple):
    t: float
    P: Array
    Q: Array


def generate_scenario(seed: int) -> tuple[RandomScenario, list[Sample]]:
    """In every fifth seed, only the workers and the timing of the source are faulty."""
    rng = random.Random(seed)
    scenario, P, Q = generate_znn_scenario(seed, rng)
    settings, is_network_reliable = scenario.settings, seed % 5 == 0
    intervals = [settings["period"] * rng.choice([1, 1, 1, 0.6, 2, 7]) for _ in range(settings["rounds"])]
    samples = [
        Sample(t, P.evaluate_with_derivative(t)[0], Q.evaluate_with_derivative(t)[0])
        for t in np.cumsum(intervals).tolist()
    ]
    if rng.random() < 0.85:
        del settings["rounds"]
    settings["groups"][0]["model"] = "znn3"
    settings["equation"] = {}
    settings["stream"] = {"shapes": {"P": list(P.mean.shape), "Q": list(Q.mean.shape)}}
    aggregators = list(name_founding_aggregators(len(settings["groups"])))
    if is_network_reliable:
        attacks = [attack for attack in settings["attacks"] if attack["nodes"][0] not in aggregators]
        settings |= {"attacks": attacks, "network": {}, "replacements": []}
        scenario = RandomScenario(settings, scenario.attacking_workers, set(), 0, 0)

    accomplices = []
    for attack in settings["attacks"]:
        if attack["nodes"][0] in aggregators and rng.random() < 0.5:
            accomplices.append(attack["nodes"][0])
            attack |= {"kind": rng.choice(COLLUSION_ATTACKS), "start": 0}
            attack.pop("size", None)
    kinds = (
        ["late", "restart"]
        if is_network_reliable
        else ["late", "restart", "equivocate", "equivocate", "silent"]
    )
    faults = [
        _generate_source_fault(rng, rng.choice(kinds), round_number, aggregators, accomplices)
        for round_number in rng.sample(range(len(samples) + 1), rng.randint(is_network_reliable, 3))
    ]
    settings["network"]["source_faults"] = faults
    if is_silent := any(fault["kind"] == "silent" for fault in faults):
        # Each restart resets an aggregator's wait, so frequent ones would postpone the timeout for ever.
        scenario = scenario._replace(restart_probability=min(scenario.restart_probability, 0.001))
    if is_silent or rng.random() < 0.5:
        settings["stream"]["timeout"] = TIMEOUT
    return scenario, samples


def _generate_source_fault(
    rng: random.Random, kind: str, round_number: int, aggregators: list[str], accomplices: list[str]
) -> dict[str, Any]:
    side = rng.sample(aggregators, rng.randrange(1, len(aggregators)))
    if kind == "equivocate":
        side = accomplices if accomplices and rng.random() < 0.8 else side
    else:
        side = rng.choice([[], [], side, accomplices])
    return {"kind": kind, "round": round_number, "duration": rng.choice([0, 0.1, 1, 30]), "side": side}


def format_samples(samples: list[Sample]) -> io.BytesIO:
    _, P, Q = samples[0]
    header = ["t"]
    for name, matrix in {"P": P, "Q": Q}.items():
        header += [f"{name}_{row + 1}_{column + 1}" for row, column in np.ndindex(matrix.shape)]
    rows: list[list[Any]] = [header, *([t, *P.ravel().tolist(), *Q.ravel().tolist()] for t, P, Q in samples)]
    return io.BytesIO("".join(",".join(map(str, row)) + "\n" for row in rows).encode())


def run_seed(seed: int, options: RunOptions) -> Counter[str]:
    scenario, samples = generate_scenario(seed)
    checker = StreamChecker(scenario, samples)
    event_counts = run_and_check(
        scenario,
        options,
        checker.check_round,
        lambda reason: reason.startswith(("source equivocation", "timeout", "no group had a step")),
        checker.check_result,
        input=format_samples(samples),
    )
    if seed % 5 == 0 and event_counts["view changes"]:
        raise InvariantViolation("view change: a late sample caused one")
    return event_counts + Counter([f"endings by {checker.ending or 'rounds'}"])


def _read_payloads(round_result: RoundResult) -> set[bytes]:
    """Return the distinct samples in a record's reports, without dcm's decoders."""

    def read_payload(envelope: bytes) -> bytes:
        payload: bytes = msgspec.msgpack.decode(msgspec.msgpack.decode(envelope)[0])[5]
        return payload

    reports = [msgspec.msgpack.decode(read_payload(raw)) for raw in round_result.proposal.reports]
    return {read_payload(report[6]) for report in reports if len(report) > 6 and report[6]}


class StreamChecker:
    """Compares each record with the input, and with the faults that the scenario gave the source."""

    def __init__(self, scenario: RandomScenario, samples: list[Sample]) -> None:
        self._scenario = scenario
        self._samples = samples
        self._faults = {
            fault["round"]: fault["kind"] for fault in scenario.settings["network"]["source_faults"]
        }
        self._X = np.zeros(samples[0].Q.shape)
        self.ending: str | None = None

    def check_round(self, round_result: RoundResult) -> None:
        check_marks(self._scenario, round_result)
        round_number, payloads = round_result.record.round, _read_payloads(round_result)
        if len(payloads) != 1 or payloads == {b""}:
            self.ending = {0: "timeout", 1: "complete"}.get(len(payloads), "equivocation")
            self._check_ending(round_result)
        elif self._faults.get(round_number) != "equivocate":
            self._check_sample(round_result)
        self._X = round_result.content.solution

    def check_result(self, result: dcm.Result) -> None:
        summary = result.summary
        if summary.get("stream_ending") != self.ending:
            raise InvariantViolation(f"ending: the summary has {summary.get('stream_ending')}")
        if self.ending is None and summary["rounds"] != self._scenario.settings.get("rounds"):
            raise InvariantViolation(f"ending: the run has none after {summary['rounds']} rounds")
        if self.ending in ("timeout", "equivocation") and summary["status"] != "stopped":
            raise InvariantViolation(f"ending: the status is {summary['status']} after {self.ending}")

    def _check_ending(self, round_result: RoundResult) -> None:
        round_number = round_result.record.round
        is_justified = {
            "complete": round_number >= len(self._samples),
            "equivocation": self._faults.get(round_number) == "equivocate",
            "timeout": "silent" in (self._faults.get(round_number), self._faults.get(round_number - 1)),
        }
        if not is_justified[str(self.ending)]:
            raise InvariantViolation(
                f"ending: the source gave no cause for {self.ending} in round {round_number}"
            )
        if not (round_result.record.is_final and np.array_equal(round_result.content.solution, self._X)):
            raise InvariantViolation(f"ending: record {round_number} is not final with the last solution")

    def _check_sample(self, round_result: RoundResult) -> None:
        """The record has the input's time, and a step of `znn3` solves P (X + step) = Q of that sample."""
        round_number, groups = round_result.record.round, self._scenario.settings["groups"]
        t, P, Q = self._samples[round_number]
        if StreamResult.from_body(round_number, b"", round_result.content).t != t:
            raise InvariantViolation(f"wrong sample: round {round_number} lacks the input's t = {t}")
        for group, _, findings in round_result.groups:
            step = unpack_matrix(decode(findings, ScreeningReport).step)
            if step is None or groups[group - 1]["model"] != "znn3":
                continue
            if not np.linalg.norm(P @ (self._X + step) - Q) <= 1e-10:
                raise InvariantViolation(f"wrong step: group {group} uses one in round {round_number}")
