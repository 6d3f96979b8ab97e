"""The schema of `kind = "znn"`."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from math import isclose
from typing import Annotated, Any, ClassVar, Literal, Self, override

from pydantic import (
    BeforeValidator,
    Field,
    PositiveFloat,
    SerializeAsAny,
    ValidationInfo,
    model_validator,
)

from dcm import registry
from dcm.consensus.attacks import ScheduledAttack
from dcm.consensus.node_names import name_founding_aggregators, name_worker
from dcm.consensus.stream import SOURCE_NAME
from dcm.errors import InputError
from dcm.registry import Rule
from dcm.settings import SettingsModel
from dcm.workload.attack_settings import ScheduledAttackSettings
from dcm.workload.protocols import UNLIMITED_ROUND_COUNT
from dcm.workload.scenario import PublishedFile, Scenario, check_nodes
from dcm.znn.aggregation_settings import AggregationSettings, list_obsolete_keys
from dcm.znn.disturbance import compile_disturbance
from dcm.znn.equation import extract_samples
from dcm.znn.problems.extrapolation import describe_excessive_history
from dcm.znn.problems.forms import DEFAULT_FORM, FORMS_BY_KEY, get_problem_class
from dcm.znn.problems.problem import Problem, ProblemInputs
from dcm.znn.problems.robot.shipped_arms import extract_shipped_urdfs
from dcm.znn.problems.streamed.forms import create_stream_problem
from dcm.znn.problems.streamed.settings import StreamSettings, get_stream_settings_type
from dcm.znn.problems.streamed.summary import list_stream_warnings
from dcm.znn.settings import MAX_WORKERS, GroupSettings, JoinSettings, map_gamma_keys
from dcm.znn.stability import describe_excessive_gain, is_locally_unstable
from dcm.znn.summary import NOT_TRACKING_SENTENCE, ZnnSummary
from dcm.znn.timing import TimingSettings

MAX_GROUPS = 64
MAX_SOLUTION_VALUES = 2**28
"""The limit on the total number of entries in the solutions of all rounds: 2 GB."""

# An attack is validated without the scenario's group count. ZnnScenario then checks that its nodes exist.
_POSSIBLE_AGGREGATOR_NAMES = frozenset(name_founding_aggregators(MAX_GROUPS))


class AttackSettings(ScheduledAttackSettings):
    @override
    def get_rules(self) -> Sequence[Rule]:
        """Return one rule for each role, worker or aggregator, that occurs in `nodes`."""
        nodes_by_role = {name in _POSSIBLE_AGGREGATOR_NAMES: name for name in self.nodes}
        return [self._get_node_rule(name) for name in nodes_by_role.values()]

    def create_attack(self, node_name: str) -> ScheduledAttack:
        return ScheduledAttack(self.bind_rule(self._get_node_rule(node_name)), self.start, self.stop)

    def _get_node_rule(self, node_name: str) -> Rule:
        is_aggregator = node_name in _POSSIBLE_AGGREGATOR_NAMES
        attacks, other_role_attacks = registry.attack, registry.aggregator_attack
        if is_aggregator:
            attacks, other_role_attacks = other_role_attacks, attacks
        if self.kind in other_role_attacks and self.kind not in attacks:
            role = "is an aggregator" if is_aggregator else "is not an aggregator"
            raise InputError(
                f"{self.kind!r} is not a valid {attacks.rule_type}, and {node_name} {role}: "
                f"choose from {', '.join(attacks)}"
            )
        return attacks[self.kind]


def _validate_equation(table: object, info: ValidationInfo) -> object:
    """Validate a table by the schema of its form."""
    if not isinstance(table, dict):
        return table
    for key, form in FORMS_BY_KEY.items():
        if key in table and "form" not in table:
            raise InputError(f'the key {key} needs form = "{form}"')
    form = table.get("form", DEFAULT_FORM)
    is_stream = info.data.get("stream") is not None
    return (
        get_stream_settings_type(form) if is_stream else get_problem_class(form).settings_type
    ).model_validate(table)


class ZnnScenario(TimingSettings, Scenario):
    summary_type: ClassVar[type] = ZnnSummary
    file_keys: ClassVar[tuple[str, ...]] = ("equation.samples", "equation.arms.*.urdf")

    kind: Literal["znn"]
    settling_threshold: PositiveFloat | None = None
    stream: StreamSettings | None = None
    equation: Annotated[SerializeAsAny[SettingsModel], BeforeValidator(_validate_equation)]
    groups: Annotated[list[GroupSettings], Field(min_length=1, max_length=MAX_GROUPS)]
    aggregation: AggregationSettings = Field(default_factory=AggregationSettings)
    joins: Annotated[list[JoinSettings], Field(max_length=MAX_WORKERS)] = Field(default_factory=list)
    attacks: Annotated[list[AttackSettings], Field(max_length=MAX_WORKERS)] = Field(default_factory=list)

    @classmethod
    @override
    def expand_defaults(cls, table: dict[str, Any]) -> None:
        table.setdefault("groups", [{"model": f"znn{number}"} for number in range(1, 5)])

    @classmethod
    @override
    def list_replaced_keys(cls, table: Mapping[str, Any], key: str, value: Any) -> list[str]:
        prefix, dot, name = key.rpartition(".")
        if prefix == "aggregation" and isinstance(aggregation := table.get(prefix), dict):
            return [f"{prefix}.{obsolete}" for obsolete in list_obsolete_keys(aggregation, name, value)]
        pairs = {} if prefix else {"duration": "rounds"}
        groups = table.get("groups")
        for number, group in enumerate(groups if isinstance(groups, list) else (), 1):
            if prefix == f"groups.{number}" and isinstance(group, dict):
                pairs = map_gamma_keys(group)
        alternative = (pairs | {second: first for first, second in pairs.items()}).get(name)
        return [f"{prefix}{dot}{alternative}"] if alternative and value is not None else []

    @classmethod
    @override
    def extract_inline_data(cls, table: dict[str, Any]) -> dict[str, bytes]:
        """Store shipped URDFs, and P and Q given as functions or arrays over time, as files for the audit."""
        equation = table.setdefault("equation", {}) if "stream" in table else table.get("equation")
        if not isinstance(equation, dict):
            return {}
        if equation.get("form") == "robot":
            return extract_shipped_urdfs(equation)

        def resolve_sampling(array_round_count: int | None) -> tuple[float, int]:
            defaults = {"rounds": array_round_count} if array_round_count and "duration" not in table else {}
            sampling = TimingSettings.model_validate(
                defaults | {key: table[key] for key in TimingSettings.model_fields if key in table}
            )
            return sampling.period, sampling.count_rounds(sampling.period)

        groups = table["groups"] if isinstance(table.get("groups"), list) else ()
        has_znn5 = any(isinstance(group, dict) and group.get("model") == "znn5" for group in groups)
        return extract_samples(equation, resolve_sampling, has_znn5)

    @property
    @override
    def default_pace(self) -> float:
        return self.period

    @property
    @override
    def has_joins(self) -> bool:
        return bool(self.joins)

    @property
    def is_open_ended(self) -> bool:
        """Whether it is a stream without `rounds`."""
        return self.stream is not None and "rounds" not in self.model_fields_set

    @cached_property
    def problem(self) -> Problem:
        if self.stream:
            return create_stream_problem(self.equation, ProblemInputs(self.period, self.files), self.stream)
        table = dict(self.equation)
        uses_all_samples = table.get("samples") is not None and "rounds" not in self.model_fields_set
        round_count = None if uses_all_samples else self.count_rounds(self.period)
        inputs = ProblemInputs(self.period, self.files, self.stored_format, round_count, self.seed)
        problem = get_problem_class(table["form"])(self.equation, inputs)
        problem.disturbance = compile_disturbance(table, problem.period, problem.is_complex)
        return problem

    def get_worker_names(self, group: int) -> list[str]:
        """Return the names of the group's founding workers, then those that its joining workers will get."""
        join_count = sum(join.workers for join in self.joins if join.group == group)
        worker_count = self.groups[group - 1].workers + join_count
        return [name_worker(group, number) for number in range(1, worker_count + 1)]

    @override
    def check_stake(self) -> None:
        screen = registry.screen[self.aggregation.screen]
        if screen.name == "cluster" or not screen.is_builtin:
            raise InputError(
                f"stake cannot be used with the screen {screen.name}, whose marks are not proofs, so that "
                'honest workers could lose their deposits: set aggregation.screen = "verify"'
            )

    @override
    def get_warnings(self) -> list[str]:
        start_rounds = {f"attacks.{number}": attack.start for number, attack in enumerate(self.attacks, 1)}
        start_rounds |= {f"joins.{number}": join.round for number, join in enumerate(self.joins, 1)}
        schedule_warnings = [
            f"{key} has no effect: it begins in round {start_round}, and the last round is {self.rounds - 1}"
            for key, start_round in start_rounds.items()
            if start_round >= self.rounds
        ]
        capacity_warnings = [
            f"groups.{group} has {settings.spare_seats} spare_seats, so some joins must wait for a free seat"
            for group, settings in enumerate(self.groups, 1)
            if len(self.get_worker_names(group)) > settings.workers + settings.spare_seats
        ]
        return schedule_warnings + capacity_warnings

    @override
    def get_published_files(self) -> Mapping[str, PublishedFile]:
        return self.problem.get_published_files()

    @override
    def describe_summary(self, summary: Mapping[str, Any]) -> Mapping[str, str]:
        return {"warning": NOT_TRACKING_SENTENCE} if summary.get("not_tracking") else {}

    @override
    def get_result_warnings(self, summary: Mapping[str, Any]) -> list[str]:
        warnings, is_complete = [], summary.get("status") == "complete"
        if summary.get("not_tracking"):
            advice = describe_excessive_gain(self.groups, self.period)
            if not advice and self.problem.disturbance:
                advice = "equation.disturbance may be the cause: raise the gain, or use an integral model"
            warnings.append(
                f"{NOT_TRACKING_SENTENCE}; {advice}" if advice and is_complete else NOT_TRACKING_SENTENCE
            )
        elif is_complete and is_locally_unstable(self.groups):
            advice = describe_excessive_gain(self.groups, self.period)
            warnings.append(f"the gains are unstable, so the error does not converge: {advice}")
        warnings += self.problem.get_result_warnings(summary)
        warnings += list_stream_warnings(summary, bool(self.steady_state_start))
        if stepless_count := summary.get("rounds_without_a_step"):
            warnings.append(f"no group had a step in {stepless_count} of {summary.get('rounds')} rounds")
        return warnings

    @model_validator(mode="after")
    def _resolve_rounds_and_period(self) -> Self:
        """A samples file determines the period, and the default and maximum number of rounds."""
        problem, given_keys = self.problem, self.model_fields_set
        round_count, length_key = self.count_rounds(problem.period), "duration" if self.duration else "rounds"
        if problem.max_round_count is not None:
            if "period" in given_keys and not isclose(self.period, problem.period, rel_tol=1e-4):
                raise InputError(
                    f"period: the samples are {problem.period:g} apart, not {self.period:g}: remove the key"
                )
            if length_key not in given_keys:
                round_count = problem.max_round_count
            if round_count > problem.max_round_count:
                raise InputError(
                    f"{length_key}: the samples are sufficient for {problem.max_round_count} rounds, "
                    f"not {round_count}: remove the key, or lower it"
                )
            self.set_derived_defaults(period=problem.period)
        self.set_derived_defaults(rounds=UNLIMITED_ROUND_COUNT if self.is_open_ended else round_count)
        self.aggregation.check_form(dict(self.equation)["form"], problem.is_linear)
        entry_count = problem.initial.size
        if not self.stream and self.rounds * entry_count > MAX_SOLUTION_VALUES:
            raise InputError(
                f"rounds: {self.rounds} exceeds the limit of {MAX_SOLUTION_VALUES // entry_count} "
                f"for a solution of {entry_count} entries"
            )
        if self.count_transient_rounds(self.rounds) >= self.rounds:
            raise InputError(
                f"steady_state_start: {self.steady_state_start:g} is after the last round, "
                f"which begins at {(self.rounds - 1) * self.period:g}"
            )
        return self

    @model_validator(mode="after")
    def _validate_stream(self) -> Self:
        if self.stream and self.duration:
            raise InputError("duration cannot be used with [stream], whose samples may be uneven: use rounds")
        for number, group in enumerate(self.groups if self.stream else (), 1):
            if group.model == "znn5" and (fault := describe_excessive_history(dict(group)["sample_count"])):
                raise InputError(f"groups.{number}: {fault}")
        return self

    @model_validator(mode="after")
    def _convert_gammas(self) -> Self:
        for number, group in enumerate(self.groups, 1):
            try:
                group.convert_gammas(self.period)
            except InputError as error:
                raise InputError(f"groups.{number}.{error}") from None
        return self

    @model_validator(mode="after")
    def _validate_nodes(self) -> Self:
        groups = range(1, len(self.groups) + 1)
        for number, join in enumerate(self.joins, 1):
            if join.group not in groups:
                raise InputError(
                    f"joins.{number}.group: there are only {len(groups)} groups, not {join.group}"
                )
        worker_count = sum(group.workers for group in self.groups) + sum(join.workers for join in self.joins)
        if not 0 < worker_count <= MAX_WORKERS:
            raise InputError(f"groups: a run needs from 1 to {MAX_WORKERS} workers, not {worker_count}")
        aggregator_names = name_founding_aggregators(len(groups))
        worker_names = [name for group in groups for name in self.get_worker_names(group)]
        node_names = dict.fromkeys([*aggregator_names, *worker_names])
        for number, attack in enumerate(self.attacks, 1):
            check_nodes(f"attacks.{number}.nodes", attack.nodes, node_names)
        self.check_network(aggregator_names, [*worker_names, *([SOURCE_NAME] if self.stream else [])])
        return self
