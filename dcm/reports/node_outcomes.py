"""The tiles and banner sentences that say which nodes were silenced, marked, faulty or replaced."""

from collections import defaultdict
from collections.abc import Sequence

from dcm.consensus.node_names import name_successor
from dcm.plotting.text_formatting import format_count, format_label
from dcm.reports.run_history import RunHistory
from dcm.runs.stored_run import StoredRun

MAX_LISTED_NAMES = 20
MAX_LISTED_ROUNDS = 6


def build_node_tiles(run: StoredRun, history: RunHistory) -> dict[str, str]:
    tiles = {}
    workers = [node for node in history.nodes if node["role"] == "worker" and run.workload.is_open]
    for label, is_attacked in (("attacking workers silenced", True), ("honest workers silenced", False)):
        if category := [worker for worker in workers if worker["attacked"] == is_attacked]:
            silenced_count = sum(worker["silenced"] is not None for worker in category)
            tiles[label] = f"{silenced_count:,} of {len(category):,}"
    proven_names = {fault.aggregator for fault in history.faults}
    if faulty_names := proven_names.union(_find_faulty_aggregators(run, history)):
        tiles["faulty aggregators proven"] = f"{len(proven_names)} of {len(faulty_names)}"
    if replacement_count := len(history.committees) - 1:
        tiles["aggregators replaced"] = str(replacement_count)
    return tiles


def describe_node_outcomes(run: StoredRun, history: RunHistory) -> list[str]:
    names_by_round, marked_nodes = defaultdict[int, list[str]](list), []
    for node in history.nodes:
        if isinstance(round_number := node["silenced"], int):
            names_by_round[round_number].append(format_label(node["node"]))
        elif isinstance(mark_count := node["marks"], int) and mark_count:
            marked_nodes.append((mark_count, format_label(node["node"])))

    rounds = sorted(names_by_round)
    notes = [
        f"Silenced in round {round_number}: {_format_names(names_by_round[round_number])}."
        for round_number in rounds[:MAX_LISTED_ROUNDS]
    ]
    if later_rounds := rounds[MAX_LISTED_ROUNDS:]:
        entries = [f"{name} (round {number})" for number in later_rounds for name in names_by_round[number]]
        notes.append(f"Silenced later: {_format_names(entries)}.")
    if not rounds and run.workload.is_open and history.round_count:
        notes.append(f"No worker was silenced in {format_count(history.round_count, 'round')}.")
    if marked_nodes:
        marked_nodes.sort(key=lambda entry: -entry[0])
        entries = [f"{name} ({format_count(mark_count, 'mark')})" for mark_count, name in marked_nodes]
        notes.append(f"Marked but not silenced: {_format_names(entries)}.")
    if faulty_names := _find_faulty_aggregators(run, history):
        notes.append(f"Faulty in the scenario: {_format_names(faulty_names)}.")
    notes += [f"Proven fault: {fault.describe()}." for fault in history.faults[:MAX_LISTED_NAMES]]
    if len(history.faults) > MAX_LISTED_NAMES:
        notes.append("More faults are proven: faulty_aggregators in the summary lists their aggregators.")
    if retirement_rounds := history.committees[-1].retirement_rounds:
        entries = [
            f"{name} by {name_successor(name)} in round {number}"
            for name, number in retirement_rounds.items()
        ]
        notes.append(f"Replaced: {_format_names(entries)}.")
    return notes


def _find_faulty_aggregators(run: StoredRun, history: RunHistory) -> list[str]:
    twin_names = {twin.node for twin in run.scenario.network.twins}
    aggregators = history.nodes[: history.aggregator_count]
    return [str(node["node"]) for node in aggregators if node["attacked"] or node["node"] in twin_names]


def _format_names(names: Sequence[str]) -> str:
    omitted_count = len(names) - MAX_LISTED_NAMES
    suffix = f" and {omitted_count:,} more (see the table of nodes)" if omitted_count > 0 else ""
    return ", ".join(names[:MAX_LISTED_NAMES]) + suffix
