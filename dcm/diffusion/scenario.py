"""The schema of `kind = "diffusion"`."""

import math
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self, override

from pydantic import Field, SerializerFunctionWrapHandler, field_validator, model_serializer, model_validator

from dcm.consensus.node_names import name_founding_aggregators
from dcm.diffusion import format_1
from dcm.diffusion.default_rule import select_adapt_rule
from dcm.diffusion.divergence import list_error_warnings
from dcm.diffusion.estimator import EstimatorSettings
from dcm.diffusion.experiment import SYSTEM_STREAM, Experiment, create_random_stream
from dcm.diffusion.fitting.fit_table import build_fit_table
from dcm.diffusion.fitting.verdict import describe_gap
from dcm.diffusion.protocol.fault_attribution import describe_false_estimates
from dcm.diffusion.rules.attacks import AttackSettings
from dcm.diffusion.sources.file_settings import DataFileSettings
from dcm.diffusion.sources.file_source import FileSource
from dcm.diffusion.sources.linear import LinearSystemSettings
from dcm.diffusion.sources.nonlinear import NonlinearSystemSettings
from dcm.diffusion.sources.sample_source import SampleSource
from dcm.diffusion.sources.table_layouts import create_layout
from dcm.diffusion.summary import DiffusionSummary, parse_summary
from dcm.diffusion.summary_text import derive_sentences
from dcm.diffusion.topology.graph import Graph
from dcm.diffusion.topology.settings import TopologySettings
from dcm.errors import InputError
from dcm.network.settings import NetworkSettings
from dcm.regression.fitted_model import Fit
from dcm.tables import Projection
from dcm.tables.data_frames import extract_data_frame
from dcm.tables.measurements import list_numeric_codes
from dcm.workload.scenario import FittedModel, PublishedFile, RoundCount, Scenario
from dcm.workload.summary import SummaryTable

GROUP_COUNT = 4
DEFAULT_SIGNED_STEPS = 4500
"""The default of signed rounds times nodes."""
MAX_SIGNED_NODES = 1000
MAX_SIGNED_EDGES = 10_000
"""With this many, a record in which every node rejects every neighbour still fits into a block."""
MAX_TRAFFIC = 10**12
"""The numbers that a run may send over links. This many take an hour or more."""
MAX_FILE_ROUNDS = 50_000_000
FIT_TRAFFIC_BUDGET = 10**10
"""The numbers that a fit without `data.passes` may send, unless that is below one of the minima."""
MIN_PASSES, MAX_PASSES = 100, 20_000
MIN_ROUNDS_PER_WEIGHT = 1000
"""The gain of tobit-newton decays with rounds per weight, so a wide model may exceed FIT_TRAFFIC_BUDGET."""
DEFAULT_ROUND_ROBIN_NODES = 5


class _LoadedInputs(NamedTuple):
    graph: Graph
    source: SampleSource
    data_projection: Projection | None = None


class DiffusionScenario(Scenario):
    summary_type: ClassVar[type] = DiffusionSummary
    file_keys: ClassVar[tuple[str, ...]] = ("data.file", "topology.file", "topology.coordinates")
    message_hops: ClassVar[int] = 6

    kind: Literal["diffusion"]
    rounds: RoundCount = 2000
    trials: Annotated[int, Field(ge=1, le=1_000_000)] = 1
    signed_rounds: Annotated[int, Field(ge=0)] = 0
    """The rounds of trial 1 that nodes run over the network. The default depends on the other keys."""
    topology: TopologySettings
    data: LinearSystemSettings | NonlinearSystemSettings | DataFileSettings = Field(
        default_factory=LinearSystemSettings
    )
    estimator: EstimatorSettings = Field(default_factory=EstimatorSettings)
    attacks: Annotated[list[AttackSettings], Field(max_length=1000)] = Field(default_factory=list)

    @property
    def graph(self) -> Graph:
        """The graph of [topology]. `experiment.graph` also has the edges that `estimator.hops` adds."""
        return self._inputs.graph

    @cached_property
    def experiment(self) -> Experiment:
        """For a file without `data.passes`, its `rounds` is an upper limit."""
        graph, source, network = self.graph, self._inputs.source, self.network
        if self.estimator.pools_fits:
            try:
                graph = graph.connect_within_hops(dict(self.estimator)["hops"])
            except InputError as error:
                raise InputError(f"estimator.hops: use fewer hops; with these, {error}") from None
        loss, limits = network.loss + (1 - network.loss) * network.corrupt, (source.lower, source.upper)
        rounds = MAX_FILE_ROUNDS if isinstance(source, FileSource) else self.rounds
        experiment = Experiment(graph, source, self.estimator, self.attacks, rounds, self.seed, loss, limits)
        self.estimator.store_resolved_defaults(experiment.arguments)
        if not isinstance(source, FileSource):
            return experiment
        self.set_derived_defaults(
            rounds=self._compute_pass_limit(experiment, source) * source.rounds_per_pass
        )
        return replace(experiment, rounds=self.rounds)

    @property
    def total_traffic(self) -> int:
        """The count of numbers sent over all links, rounds and trials."""
        return self.trials * self.experiment.rounds * self.experiment.round_traffic

    @classmethod
    @override
    def extract_inline_data(cls, table: dict[str, Any]) -> dict[str, bytes]:
        return extract_data_frame(table.get("data"))

    @override
    def get_published_files(self) -> Mapping[str, PublishedFile]:
        data_file = self.data.file if isinstance(self.data, DataFileSettings) else None
        projections = {
            data_file: self._inputs.data_projection,
            self.topology.file or self.topology.coordinates: self.graph.file_projection,
        }
        return {name: PublishedFile(*file) for name, file in projections.items() if name and file}

    @override
    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        warnings, source = [], self.experiment.source
        if false_estimates := parse_summary(summary).get("false_estimates"):
            warnings.append(describe_false_estimates(false_estimates))
        if (fields := self._parse_fit(summary)) and (not fields["converged"] or "findings" in fields):
            verdict = self.describe_summary(summary)["verdict"]
            warnings.append(f"this model is {verdict}{'' if 'findings' in fields else describe_gap(fields)}")
        warnings += list_error_warnings(self.experiment, parse_summary(summary))
        has_limit = math.isfinite(source.lower) or math.isfinite(source.upper)
        if has_limit and self.estimator.adapt == "lms" and not isinstance(source, FileSource):
            warnings.append(
                'adapt = "lms" ignores data.lower and data.upper, so censoring biases its estimate: '
                '"tobit-newton" and "cr-dflaf" model it'
            )
        return warnings

    @override
    def describe_disclosure(self) -> str | None:
        if not isinstance(self.data, DataFileSettings):
            return None
        return 'the messages of a diffusion fit also disclose its rows: kind = "federated" keeps them private'

    @override
    def describe_summary(self, summary: Mapping[str, Any]) -> Mapping[str, str]:
        fields = parse_summary(summary)
        if self.stored_format == 1:
            fields = format_1.upgrade_summary(self.experiment, fields)
        return derive_sentences(self.experiment, fields)

    @override
    def tabulate_summary(self, summary: Mapping[str, Any]) -> SummaryTable | None:
        if not (fields := self._parse_fit(summary)):
            return None
        assert isinstance(self.data, DataFileSettings)
        return build_fit_table(fields, self.describe_summary(summary)["verdict"], self.data)

    @override
    def create_fitted_model(self, summary: Mapping[str, Any]) -> FittedModel:
        if not isinstance(source := self.experiment.source, FileSource):
            return super().create_fitted_model(summary)
        if not (fields := self._parse_fit(summary)):
            raise InputError(f"{self.origin}: the run did not finish its fit, so it has no model")
        batch = fields["batch"]
        return Fit(
            inputs=source.input_names,
            coefficients=fields["coefficients"],
            sigma=fields["sigma"],
            lower=source.lower,
            upper=source.upper,
            expansion=source.expansion,
            warning="; ".join(self.get_result_warnings(summary)) or None,
            transform=source.settings.transform,
            has_lagged_inputs=source.settings.layout == "wide",
            missing_codes=list_numeric_codes(source.settings.missing),
            standard_errors=batch["standard_errors"],
            confidence_intervals=batch.get("confidence_intervals", {}),
            p_values=batch.get("p_values", {}),
        )

    def _compute_pass_limit(self, experiment: Experiment, source: FileSource) -> int:
        """Return `data.passes`, or else the number of passes that the fit may use to converge."""
        pass_length = source.rounds_per_pass
        hard_limit, pass_traffic = (
            MAX_FILE_ROUNDS // pass_length,
            pass_length * experiment.round_traffic,
        )
        min_passes = MIN_PASSES
        if self.stored_format != 1:
            min_passes = max(min_passes, MIN_ROUNDS_PER_WEIGHT * source.inputs // pass_length)
            min_passes = min(min_passes, max(1, MAX_TRAFFIC // (self.trials * pass_traffic)))
        default_limit = min(
            max(FIT_TRAFFIC_BUDGET // pass_traffic, min_passes), MAX_PASSES, max(1, hard_limit)
        )
        if (pass_count := source.settings.passes or default_limit) > hard_limit:
            raise InputError(
                f"data.passes: {pass_count:,} passes of {pass_length:,} rounds exceed the limit of "
                f"{MAX_FILE_ROUNDS:,} rounds"
            )
        return pass_count

    def _parse_fit(self, summary: Mapping[str, Any]) -> DiffusionSummary | None:
        """Return the fields of `summary` if they hold a complete fit of this scenario's terms."""
        fields, source = parse_summary(summary), self.experiment.source
        is_complete = fields.keys() >= {"converged", "coefficients", "sigma", "batch"} and (
            "verdict_code" in fields or self.stored_format == 1
        )
        if is_complete and isinstance(source, FileSource) and list(fields["coefficients"]) == source.terms:
            return fields
        return None

    @cached_property
    def _inputs(self) -> _LoadedInputs:
        data, expansion = self.data, self.estimator.expansion
        random = create_random_stream(self.seed, 0, SYSTEM_STREAM)
        if isinstance(data, DataFileSettings):
            if self.topology.clusters:
                raise InputError(
                    "topology.clusters: data.file is fitted by one model: fit each cluster's rows separately"
                )
            layout = create_layout(data, self.files[data.file], expansion, self.stored_format)
            graph = self.topology.build_graph(
                self.files, layout.labels, self.stored_format, data.exclude or ()
            )
            pools_fits = self.estimator.pools_fits
            source = FileSource(
                data,
                layout.read_rows(graph),
                graph.names,
                random,
                pools_fits=pools_fits,
                has_per_node_sigma=dict(self.estimator).get("sigma") == "per-node" and not pools_fits,
                may_defer_solving=not (data.passes or self.attacks or self.stored_format == 1),
                is_format_1=self.stored_format == 1,
            )
            return _LoadedInputs(graph, source, layout.project_file())
        graph = self.topology.build_graph(self.files, None, self.stored_format)
        if isinstance(data, NonlinearSystemSettings):
            return _LoadedInputs(graph, data.create_source(graph, expansion))
        if (expansion.basis, expansion.taps) != ("linear", 1):
            raise InputError('estimator: basis and taps require data.file, or data.system = "in-span"')
        return _LoadedInputs(graph, data.create_source(graph, random))

    @model_validator(mode="before")
    @classmethod
    def _apply_file_defaults(cls, table: Any) -> Any:
        if not (isinstance(data := table.get("data"), dict) and "file" in data):
            return table
        if "rounds" in table:
            raise InputError(
                "rounds: with data.file, its rows and data.passes set the rounds: remove the key"
            )
        topology, estimator = table.get("topology", {}), table.get("estimator", {})
        if isinstance(topology, dict) and not topology.keys() & {"edges", "file", "coordinates"}:
            if data.get("neighbour_lags") and "shape" not in topology:
                raise InputError(
                    "data.neighbour_lags requires an explicit topology, such as topology.coordinates"
                )
            is_round_robin = "node" not in data and data.get("layout") != "wide"
            node_count = DEFAULT_ROUND_ROBIN_NODES if is_round_robin else None
            topology = {"shape": "chordal", "nodes": node_count} | topology
        if isinstance(estimator, dict):
            estimator = {"adapt": "tobit-newton"} | estimator
        return {**table, "topology": topology, "estimator": estimator}

    @model_validator(mode="before")
    @classmethod
    def _apply_censoring_default(cls, table: Any) -> Any:
        data, estimator = table.get("data"), table.get("estimator", {})
        is_censored_system = (
            isinstance(data, dict) and "file" not in data and data.keys() & {"lower", "upper"}
        )
        if is_censored_system and isinstance(estimator, dict) and "adapt" not in estimator:
            return {**table, "estimator": {"adapt": select_adapt_rule(estimator), **estimator}}
        return table

    @field_validator("data", mode="before")
    @classmethod
    def _select_data_model(cls, table: Any) -> Any:
        keys = table.keys() if isinstance(table, dict) else set()
        if "system" in keys and "file" not in keys:
            return NonlinearSystemSettings.model_validate(table)
        if keys & {"lower", "upper"} and not keys & {"file", "target"}:
            raise InputError('lower and upper require a file, or a system such as system = "in-span"')
        if keys & DataFileSettings.model_fields.keys():
            return DataFileSettings.model_validate(table)
        return LinearSystemSettings.model_validate(table)

    @model_serializer(mode="wrap")
    def _omit_derived_rounds(self, serialize: SerializerFunctionWrapHandler) -> Any:
        is_file = isinstance(self.data, DataFileSettings)
        return {key: value for key, value in serialize(self).items() if not (is_file and key == "rounds")}

    @model_validator(mode="after")
    def _check_traffic(self) -> Self:
        if self.total_traffic > MAX_TRAFFIC:
            is_file = isinstance(self.data, DataFileSettings)
            raise InputError(
                f"trials: the run would send {self.total_traffic:.1e} numbers, and the limit is "
                f"{MAX_TRAFFIC:.0e}: use fewer trials{', nodes or data.passes' if is_file else ' or rounds'}"
            )
        return self

    @model_validator(mode="after")
    def _resolve_signed_rounds(self) -> Self:
        graph, source, is_signed = self.experiment.graph, self.experiment.source, self.signature != "none"
        node_count, edge_count = len(graph.names), len(graph.edges)
        is_within_limits = node_count <= MAX_SIGNED_NODES and edge_count <= MAX_SIGNED_EDGES
        # Over a fault-free network, unsigned nodes would only repeat the numbers of the compiled trial.
        uses_network = is_signed or (self.network != NetworkSettings() and is_within_limits)
        if uses_network and "signed_rounds" not in self.model_fields_set:
            max_rounds = source.rounds_per_pass if isinstance(source, FileSource) else self.rounds
            steps_per_round = max(node_count, edge_count // 2) if self.estimator.pools_fits else node_count
            default_rounds = max(1, DEFAULT_SIGNED_STEPS // steps_per_round)
            self.set_derived_defaults(signed_rounds=min(max_rounds, default_rounds))
        if self.signed_rounds > self.rounds:
            raise InputError(f"signed_rounds: the run has only {self.rounds} rounds")
        advice = 'set signature = "none" and ledger = "none"'
        if is_signed and not self.signed_rounds:
            raise InputError(f"signed_rounds: a signed run needs at least 1; to sign nothing, {advice}")
        if self.signed_rounds and not is_within_limits:
            raise InputError(
                f"topology: signed rounds support at most {MAX_SIGNED_NODES} nodes and {MAX_SIGNED_EDGES} "
                f"edges, not {node_count} and {edge_count}: {advice}"
            )
        return self

    @model_validator(mode="after")
    def _check_network_settings(self) -> Self:
        graph, aggregator_names = self.experiment.graph, name_founding_aggregators(GROUP_COUNT)
        successor_suffix = "" if self.stored_format == 1 else r"(\.\d+)?"
        reserved_names = re.compile(f"({'|'.join(aggregator_names)}){successor_suffix}")
        if conflicts := list(filter(reserved_names.fullmatch, graph.names)):
            raise InputError(f"topology: {conflicts[0]} is an aggregator's name: rename the node")
        self.check_network(aggregator_names, graph.names)
        for number, partition in enumerate(self.network.partitions, 1):
            if partition.start >= self.signed_rounds:
                raise InputError(
                    f"network.partitions.{number}.start: a partition affects only the signed rounds, and "
                    f"there are {self.signed_rounds}: increase signed_rounds"
                )
        return self
