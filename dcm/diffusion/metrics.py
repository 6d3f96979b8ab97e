"""The numbers that a diffusion run reports, and the tolerances with which an audit compares them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, cast

from dcm.consensus.computation import Computation
from dcm.consensus.round import RoundResult
from dcm.diffusion import format_1
from dcm.diffusion.divergence import compute_steady_state_limit
from dcm.diffusion.engine.monte_carlo import TrialStatistics, convert_to_decibels, run_trials
from dcm.diffusion.engine.trial import ProgressCallback
from dcm.diffusion.experiment import Experiment
from dcm.diffusion.fitting.convergence import run_until_converged
from dcm.diffusion.fitting.failure import find_failure_reason
from dcm.diffusion.fitting.findings import describe_findings, list_findings
from dcm.diffusion.fitting.fit_metrics import compute_fit_metrics
from dcm.diffusion.protocol.fault_attribution import describe_false_estimates
from dcm.diffusion.protocol.format_1 import Format1TrialVerifier
from dcm.diffusion.protocol.trial_verifier import RELATIVE_TOLERANCE, TrialVerifier
from dcm.diffusion.scenario import DiffusionScenario
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.summary import DiffusionSummary, FitSummary
from dcm.diffusion.summary_text import derive_sentences
from dcm.errors import InputError
from dcm.messages.serialization import Array
from dcm.storage.formatting import CsvValue
from dcm.workload.protocols import EarlyTermination

MAX_UNTHINNED_ROUNDS = 50_000
"""In a fit of a file, rounds.csv has a row for each of these rounds, and at most about as many more."""


class DiffusionMetrics:
    """The metrics are means over all trials, so they are computed after the last signed round."""

    def __init__(
        self,
        scenario: DiffusionScenario,
        experiment: Experiment,
        is_audit: bool,
        has_local_nodes: Callable[[], bool],
    ) -> None:
        """`has_local_nodes` returns whether this process runs the nodes, as the simulator does."""
        self._scenario = scenario
        self._experiment = experiment
        self._is_audit = is_audit
        self._has_local_nodes = has_local_nodes
        self._file_source = experiment.source if isinstance(experiment.source, FileSource) else None
        verifier_type = Format1TrialVerifier if scenario.stored_format == 1 else TrialVerifier
        self._verifier = verifier_type(experiment, scenario.network.partitions)
        self._certified_rounds = 0
        self._statistics: TrialStatistics | None = None
        self._curves: dict[str, Array] = {}
        self._fit_fields: FitSummary = {}
        metric_name = experiment.metric_name
        self.columns = ["round", "signed", "error", f"{metric_name}_db", f"honest_{metric_name}_db"]

    @property
    def _signed_rounds(self) -> int:
        return 0 if self._scenario.signature == "none" else self._certified_rounds

    def add_round(self, round_result: RoundResult) -> Iterable[Sequence[CsvValue]]:
        self._certified_rounds += 1
        self._verifier.verify_results(result for group in round_result.groups for result in group.results)
        if round_result.record.is_final:
            self._verifier.verify_remaining_rounds(self._certified_rounds)
        # A node of this process runs the same code as the compiled trial, so only a user's rule can differ.
        if self._verifier.false_estimates and self._has_local_nodes() and self._experiment.has_user_rule:
            name, round_number = next(iter(self._verifier.false_estimates.items()))
            raise InputError(
                f"{self._scenario.origin}: in round {round_number}, the result of {name} does not follow "
                "from its inputs: a rule may depend only on its arguments, and must take random numbers from "
                "inbox.draws"
            )
        return ()

    def _find_false_estimates(self) -> Mapping[str, int]:
        """Call it after the last record only: in a run without a final one, it completes the replay."""
        self._verifier.verify_remaining_rounds(self._certified_rounds)
        return self._verifier.false_estimates

    def compute_final_rows(
        self, thread_count: int, progress: ProgressCallback | None = None
    ) -> Iterable[Sequence[CsvValue]]:
        if self._verifier.stop_reason:
            return ()
        self._statistics = statistics = self._run_remaining_rounds(thread_count, progress)
        if not statistics.divergence:
            self._fit_fields = self._compute_fit_fields(statistics)
        elif self._file_source and self._file_source.anomalies:
            self._fit_fields = {"findings": list_findings(self._file_source)}
        curves = statistics.error, *map(convert_to_decibels, (statistics.error, statistics.honest_error))
        self._curves = dict(zip(self.columns[2:], curves, strict=True))
        signed_rounds = self._signed_rounds
        return (
            [round_number, round_number < signed_rounds, *(float(curve[round_number]) for curve in curves)]
            for round_number in self._select_reported_rounds(len(statistics.error))
        )

    def _run_remaining_rounds(self, thread_count: int, progress: ProgressCallback | None) -> TrialStatistics:
        source, trial, trial_count = self._file_source, self._verifier.trial, self._scenario.trials
        if source and not source.settings.passes:
            if progress:  # until the fit has converged, the total assumes that its next check succeeds
                trial.progress = lambda done, stop_round: progress(done, trial_count * stop_round)
            round_count = run_until_converged(self._experiment, source, trial, self._certified_rounds)
            self._experiment = replace(self._experiment, rounds=round_count)
            trial.accumulator = trial.accumulator._replace(errors=trial.accumulator.errors[:round_count])
        return run_trials(
            self._experiment,
            trial_count,
            threads=thread_count,
            first_trial=trial,
            progress=progress,
            steady_state_limit=compute_steady_state_limit(self._experiment, self._scenario.stored_format),
        )

    def _compute_fit_fields(self, statistics: TrialStatistics) -> FitSummary:
        is_honest = self._verifier.trial.accumulator.honest
        if self._file_source:
            return compute_fit_metrics(
                self._experiment, self._file_source, statistics.first_estimates, is_honest
            )
        if self._experiment.has_sigma:
            return {"sigma": float(statistics.steady_estimates[is_honest, -1].mean())}
        return {}

    def _select_reported_rounds(self, round_count: int) -> Iterable[int]:
        if not self._file_source:
            return range(round_count)
        unthinned_count = min(round_count, max(MAX_UNTHINNED_ROUNDS, self._signed_rounds))
        stride = 1 + round_count // MAX_UNTHINNED_ROUNDS
        # Counting backwards includes the last round.
        return chain(range(unthinned_count), reversed(range(round_count - 1, unthinned_count - 1, -stride)))

    def get_tolerance(self, name: str) -> float:
        smallest_magnitude = self._get_smallest_magnitudes().get(name, math.inf)
        return RELATIVE_TOLERANCE * min(self._get_magnitude(name), smallest_magnitude)

    def _get_magnitude(self, name: str) -> float:
        """Return the magnitude to which the rounding error of a column or summary field is proportional."""
        if name.endswith("_db"):
            return 10
        if self._statistics and name == "error":
            return self._experiment.source.scale
        if self._statistics and (name.startswith("w_") or name == "sigma"):
            return math.sqrt(self._experiment.source.scale)
        return _find_largest_magnitude(self._fit_fields.get(name))

    def _get_smallest_magnitudes(self) -> Mapping[str, float]:
        """A file's columns differ in units, so one coefficient's tolerance could exceed another's value."""
        if not ((source := self._file_source) and self._fit_fields):
            return {}
        magnitudes, sigma = source.weight_magnitudes.tolist(), float(source.batch_fit.sigmas.min())
        return {
            **{f"w_{term}": magnitude for term, magnitude in zip(source.terms, magnitudes, strict=True)},
            "coefficients": min(magnitudes),
            "sigma": sigma,
            "batch": min(*magnitudes, sigma),
        }

    def get_early_termination(self, final_computation: Computation) -> EarlyTermination | None:
        if self._verifier.stop_reason:
            return EarlyTermination(self._verifier.stop_reason, is_input_error=False)
        if self._statistics and self._statistics.divergence:
            divergence = self._statistics.divergence
            if self._file_source and "findings" in self._fit_fields:
                divergence += f". {describe_findings(self._fit_fields, self._file_source)}"
            return EarlyTermination(divergence, is_input_error=True)
        if reason := find_failure_reason(self._experiment, self._fit_fields, self._scenario.stored_format):
            return EarlyTermination(reason, is_input_error=True)
        return None

    def get_summary_fields(self) -> DiffusionSummary:
        fields = self._get_codes_and_numbers()
        if self._scenario.stored_format == 1:
            return format_1.downgrade_summary(self._experiment, fields)
        if self._is_audit:
            return fields
        return cast(DiffusionSummary, {**fields, **derive_sentences(self._experiment, fields)})

    def _get_codes_and_numbers(self) -> DiffusionSummary:
        fields = DiffusionSummary(signed_rounds=self._signed_rounds)
        if false_estimates := self._find_false_estimates():
            fields["false_estimates"] = dict(false_estimates)
        if self._verifier.verified_rounds < self._certified_rounds:
            fields["replayed_rounds"] = self._verifier.verified_rounds
        if not (statistics := self._statistics):
            return fields
        totals = {"rounds": len(statistics.error), "trials": self._scenario.trials}
        return cast(DiffusionSummary, totals | fields | statistics.compute_summary() | self._fit_fields)

    def get_node_columns(self, node_name: str) -> Mapping[str, CsvValue]:
        """`attacked` and the estimate are from trial 1. Shares and retrains are means over the trials."""
        graph, statistics, has_sigma = self._experiment.graph, self._statistics, self._experiment.has_sigma
        terms = self._file_source.terms if self._file_source else []
        weight_count = self._experiment.lengths.estimate - has_sigma
        columns = ["cluster", "attacked_share", "rejected_share", "retrains"]
        columns += [f"w_{terms[i] if i < len(terms) else i + 1}" for i in range(weight_count)]
        if has_sigma:
            columns.append("sigma")
        node = graph.node_indices.get(node_name)
        values: list[CsvValue] = [None] * len(columns)
        if node is not None and statistics and not statistics.divergence:
            means = statistics.attacked_share, statistics.rejected_share, statistics.retrains
            numbers = *(mean[node] for mean in means), *statistics.first_estimates[node]
            values = [int(graph.clusters[node]) + 1, *map(float, numbers)]
        is_attacked = node is not None and not self._verifier.trial.accumulator.honest[node]
        row = {"attacked": is_attacked, **dict(zip(columns, values, strict=True))}
        if false_estimates := self._find_false_estimates():
            row["false_estimate_round"] = false_estimates.get(node_name)
        return row

    def get_arrays(self) -> Mapping[str, Array]:
        if not (statistics := self._statistics) or statistics.divergence:
            return self._curves
        arrays = self._curves | {"estimates": statistics.first_estimates}
        if not self._file_source:
            arrays["steady_estimates"] = statistics.steady_estimates
        return arrays

    def describe_unchecked(self) -> Sequence[str]:
        notes = [
            "That the messages a node reports as lost were lost: messages between neighbours are not stored."
        ]
        if false_estimates := self._find_false_estimates():
            notes.append(
                f"The results that depend on a false one: {describe_false_estimates(false_estimates)}."
            )
        if (verified_rounds := self._verifier.verified_rounds) < self._certified_rounds:
            notes.append(
                f"The signed estimates from round {verified_rounds} on, except for their signatures: the "
                "records do not state what every node received."
                + (" The metrics use the compiled trial instead." if self._statistics else "")
            )
        if assumed_count := int(self._verifier.assumed_round_counts.sum()):
            notes.append(
                f"What a node received in a round that no record describes, {assumed_count} time(s). "
                "It counts as disconnected, unless a neighbour received its estimate."
            )
        sentences = derive_sentences(self._experiment, self._get_codes_and_numbers())
        if (unsigned := sentences.get("unsigned", "nothing")) != "nothing":
            notes.append(
                f"Signatures on {unsigned}: there are none. They were computed again from the seed, "
                "and give the reported metrics."
            )
        if sentences and self._scenario.stored_format != 1:
            keys = " and ".join(f'"{key}"' for key in sentences)
            notes.append(
                f"The wording of {keys} in summary.json: it is sealed but not compared. "
                "dcm displays text derived from the audited codes and numbers instead."
            )
        return notes


def _find_largest_magnitude(value: Any) -> float:
    if isinstance(value, dict):
        return max(map(_find_largest_magnitude, value.values()))
    return abs(value) if isinstance(value, float) else 0.0
