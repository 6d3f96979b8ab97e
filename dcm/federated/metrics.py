"""rounds.csv and the summary of a federated run. All of it follows from the totals over all sites."""

from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from dcm.consensus.computation import Computation
from dcm.consensus.round import RoundResult
from dcm.federated.computation import FederatedComputation, get_file_digest
from dcm.federated.scenario import FederatedScenario
from dcm.federated.summary import FederatedSummary
from dcm.federated.verdict import describe_verdict
from dcm.messages.serialization import Array
from dcm.regression.inference import derive_inference
from dcm.storage.formatting import CsvValue
from dcm.workload.protocols import EarlyTermination

_INPUT_ERROR_CODES = ("too-few-rows", "constant", "collinear", "separated", "iteration-limit")


class FederatedMetrics:
    columns = ("round", "iteration", "missing_sites", "decrement", "step_scale")

    def __init__(
        self, scenario: FederatedScenario, computation: FederatedComputation, is_audit: bool
    ) -> None:
        self._is_audit = is_audit
        self._scenario = scenario
        self._computation = computation
        self._rows: list[Sequence[CsvValue]] = []

    def add_round(self, round_result: RoundResult) -> Iterable[Sequence[CsvValue]]:
        previous, computation = self._computation, round_result.next_round.computation
        assert isinstance(computation, FederatedComputation)
        self._computation = computation
        iteration = previous.fit.iteration if previous.totals else None
        missing_count, decrement, step_scale = 0, None, None
        if computation.idle_round_count:
            missing_count = len(computation.sites) - len(computation.payload_digests)
        elif search := computation.fit.search:
            decrement, step_scale = float(search.current.decrement), search.step_scale
        self._rows.append((round_result.record.round, iteration, missing_count, decrement, step_scale))
        return self._rows[-1:]

    def compute_final_rows(
        self, thread_count: int, progress: Callable[[int, int], None] | None = None
    ) -> Iterable[Sequence[CsvValue]]:
        return ()

    def get_tolerance(self, name: str) -> float:
        return 0.0

    def get_early_termination(self, final_computation: Computation) -> EarlyTermination | None:
        if (fit := self._computation.fit).estimate:
            return None
        reason = describe_verdict(self.get_summary_fields(), self._scenario.data)
        return EarlyTermination(reason, fit.verdict_code in _INPUT_ERROR_CODES)

    def get_summary_fields(self) -> FederatedSummary:
        computation, terms = self._computation, self._scenario.data.terms
        fit = computation.fit
        fields = FederatedSummary(
            commitments={
                site: get_file_digest(computation.commitments[site]).hex()
                for site in computation.sites
                if site in computation.commitments
            },
            iterations=max(fit.iteration - 1, 0),
            converged=fit.estimate is not None,
        )
        if moments := fit.moments:
            fields["rows"] = {
                "fitted": moments.row_count,
                "censored": moments.row_count - moments.uncensored_count,
            }
            if moments.skipped_count:
                fields["rows"]["skipped"] = moments.skipped_count
        if fit.verdict_code:
            fields["verdict_code"] = fit.verdict_code
        if fit.causes:
            fields["causes"] = list(fit.causes)
        if fit.findings:
            fields["findings"] = list(fit.findings)
        if estimate := fit.estimate:
            inference = derive_inference(estimate.weights, estimate.standard_errors, estimate.sigma_errors)
            fields |= FederatedSummary(
                coefficients=dict(zip(terms, estimate.weights.tolist(), strict=True)),
                standard_errors=dict(zip(terms, estimate.standard_errors.tolist(), strict=True)),
                confidence_intervals=dict(zip(terms, inference.confidence_intervals.tolist(), strict=True)),
                p_values=dict(zip(terms, inference.p_values.tolist(), strict=True)),
                sigma=float(estimate.sigmas[0]),
                sigma_standard_error=float(estimate.sigma_errors[0]),
                log_likelihood=float(estimate.log_likelihood),
            )
        if not self._is_audit:  # an audit compares no sentence
            fields["verdict"] = describe_verdict(fields, self._scenario.data)
        return fields

    def get_node_columns(self, node_name: str) -> Mapping[str, CsvValue]:
        scenario = self._scenario
        attacked_names = [name for attack in scenario.attacks for name in attack.nodes]
        return {"attacked": node_name in attacked_names + [twin.node for twin in scenario.network.twins]}

    def get_arrays(self) -> Mapping[str, Array]:
        table = np.array(self._rows, np.float64).reshape(-1, len(self.columns))
        return dict(zip(self.columns[1:], table.T[1:], strict=True))

    def describe_unchecked(self) -> Sequence[str]:
        return ["That a site's committed file holds its true and complete rows, and no other site's."]
