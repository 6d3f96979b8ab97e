"""The settings of a diffusion scenario, validated against each other, and the array sizes that they imply."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from dcm.diffusion.estimator import EstimatorSettings, list_compatible_combine_rules
from dcm.diffusion.kernel_types import RuleDimensions
from dcm.diffusion.rules.attacks import AttackSettings
from dcm.diffusion.sources.sample_source import SampleSource
from dcm.diffusion.topology.graph import Graph
from dcm.errors import InputError
from dcm.numerics.array_types import BoolArray, IntArray
from dcm.numerics.cache_key import is_builtin
from dcm.registry import Rule

MAX_TRIAL_ELEMENTS = 100_000_000  # in the arrays of one trial: 800 MB

SYSTEM_STREAM, SAMPLE_STREAM, LOSS_STREAM, DRAW_STREAM, ATTACK_STREAM = range(5)


def create_random_stream(seed: int, trial_index: int, *purpose: int) -> np.random.Generator:
    """Streams are independent per trial and purpose, so rules are compared on the same data and attacks."""
    seed_sequence = np.random.SeedSequence(seed, spawn_key=(trial_index, *purpose))
    return np.random.Generator(np.random.SFC64(seed_sequence))


class VectorLengths(NamedTuple):
    """The lengths of the `NodeState` fields with these names."""

    shared: int
    estimate: int
    message: int


@dataclass(frozen=True, eq=False)
class Experiment:
    """An instance looks its rules up once, and they are compiled once for it. A copy does both again."""

    graph: Graph
    source: SampleSource
    estimator: EstimatorSettings
    attacks: Sequence[AttackSettings]
    rounds: int
    seed: int = 0
    loss: float = 0.0  # the probability that a message between neighbours is lost
    limits: tuple[float, float] = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        self._check_attacks()
        self._check_size()

    def _check_attacks(self) -> None:
        adapt, node_count = self.estimator.adapt, len(self.graph.names)
        targets: set[int] = set()
        max_attacker_count = 0
        for number, attack in enumerate(self.attacks, 1):
            try:
                targets.update(self.graph.find_nodes(attack.nodes).tolist())
            except InputError as error:
                raise InputError(f"attacks.{number}.nodes: {error}") from None
            if attack.start >= self.rounds:
                raise InputError(
                    f"attacks.{number}.start: {attack.start} must be less than rounds = {self.rounds}"
                )
            supported_rules = attack.get_rules()[0].traits.get("adapt", [adapt])
            if adapt not in supported_rules:
                raise InputError(
                    f"attacks.{number}.kind: {attack.kind} needs adapt = {' or '.join(supported_rules)}, "
                    f"not {adapt}"
                )
            max_attacker_count += attack.count or len(attack.nodes)
        if min(max_attacker_count, len(targets)) == node_count:
            raise InputError(
                f"attacks: all {node_count} nodes can be attacked: "
                "leave one honest node to measure the error at"
            )
        if self.attacks and "combine" not in self.estimator.model_fields_set:
            raise InputError(
                "the default combine rule has no defence, so with [[attacks]] name one in estimator.combine: "
                + ", ".join(list_compatible_combine_rules(adapt))
            )

    @property
    def trial_element_count(self) -> int:
        """The count of numbers in the node arrays of one trial."""
        state_rows, state_columns = self.state_shape
        return (
            len(self.graph.names) * (sum(self.lengths) + math.prod(self.memory_shape))
            + int(state_rows.sum()) * state_columns
            + math.prod(self.scratch_shape)
            + self._count_attackable_links() * self.lengths.message
        )

    @property
    def round_traffic(self) -> int:
        """The count of numbers sent over all links in one round."""
        return len(self.graph.links[0]) * self.lengths.message

    def _check_size(self) -> None:
        if (element_count := self.trial_element_count) > MAX_TRIAL_ELEMENTS:
            raise InputError(
                f"a trial would hold {element_count:,} numbers, above the limit of {MAX_TRIAL_ELEMENTS:,}: "
                "use fewer nodes, neighbours or weights"
            )

    def _count_attackable_links(self) -> int:
        """Return an upper bound on the links of one trial that can carry a forged message."""
        link_counts, total = self.graph.peer_counts - 1, 0
        for attack in self.attacks:
            descending = np.sort(link_counts[self.graph.find_nodes(attack.nodes)])[::-1]
            total += int(descending[: attack.count].sum())
        return min(total, int(link_counts.sum()))

    @property
    def metric_name(self) -> str:
        return "emse" if self.source.truth is None else "msd"

    @property
    def steady_state_start(self) -> int:
        """Metrics are averaged over the last quarter of the rounds."""
        return 3 * self.rounds // 4

    @cached_property
    def adapt_rule(self) -> Rule:
        rule: Rule = self.combine_traits.get("adapts_with", self.estimator.get_rules()[0])
        return rule

    @cached_property
    def combine_rule(self) -> Rule:
        return self.estimator.get_rules()[1]

    @property
    def has_user_rule(self) -> bool:
        tables = self.estimator, *self.attacks
        return not all(is_builtin(rule.function) for table in tables for rule in table.get_rules())

    @property
    def adapt_traits(self) -> Mapping[str, Any]:
        return self.adapt_rule.traits

    @property
    def combine_traits(self) -> Mapping[str, Any]:
        return self.combine_rule.traits

    @property
    def has_sigma(self) -> bool:
        """Whether an estimate is the weights followed by sigma."""
        return bool(self.adapt_traits.get("sigma"))

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """The [estimator] table, after the rules' `prepare` traits have validated and completed it."""
        arguments = dict(self.estimator)
        for traits in (self.adapt_traits, self.combine_traits):
            if prepare := traits.get("prepare"):
                arguments = prepare(arguments, self.source)
        return arguments

    def get_rule_dimensions(self, peer_count: int | None = None) -> RuleDimensions:
        """`peer_count` defaults to the largest of any node."""
        peer_count = peer_count or int(self.graph.peer_counts.max())
        return RuleDimensions(self.source.inputs, len(self.graph.names), peer_count, self.arguments)

    def _evaluate_trait(self, rule: Rule, name: str, default: Any, peer_count: int | None = None) -> Any:
        dimensions = self.get_rule_dimensions(peer_count)
        return rule.traits[name](dimensions) if name in rule.traits else default

    @cached_property
    def lengths(self) -> VectorLengths:
        shared = estimate = self._evaluate_trait(self.adapt_rule, "shared", self.source.inputs)
        if "settle" in self.adapt_traits:
            estimate = self._evaluate_trait(self.adapt_rule, "estimate", self.source.inputs)
        return VectorLengths(shared, estimate, shared + self._evaluate_trait(self.combine_rule, "extra", 0))

    @cached_property
    def memory_shape(self) -> tuple[int, int]:
        rows, columns = self._evaluate_trait(self.adapt_rule, "memory", (0, 0))
        return rows, columns

    @cached_property
    def scratch_shape(self) -> tuple[int, int]:
        shapes = [
            self._evaluate_trait(rule, "scratch", (0, 0)) for rule in (self.adapt_rule, self.combine_rule)
        ]
        return max(rows for rows, _ in shapes), max(columns for _, columns in shapes)

    @cached_property
    def state_shape(self) -> tuple[IntArray, int]:
        """The row count of each node, and the common column count."""
        peer_counts, inverse = np.unique(self.graph.peer_counts, return_inverse=True)
        shapes = np.array(
            [self._evaluate_trait(self.combine_rule, "state", (0, 0), int(count)) for count in peer_counts]
        )
        return shapes[inverse, 0].astype(np.int64), int(shapes[:, 1].max())

    @cached_property
    def link_starts(self) -> IntArray:
        """The index of each node's first link, followed by the link count."""
        return np.searchsorted(self.graph.links[0], np.arange(len(self.graph.names) + 1))

    @cached_property
    def max_link_count(self) -> int:
        return int(np.diff(self.link_starts).max())

    @cached_property
    def is_peer_link(self) -> BoolArray:
        """Per link: whether it joins two different nodes of the same cluster."""
        (receivers, senders), clusters = self.graph.links, self.graph.clusters
        flags: BoolArray = (receivers != senders) & (clusters[receivers] == clusters[senders])
        return flags

    def get_link_slice(self, node_index: int) -> slice:
        return slice(self.link_starts[node_index], self.link_starts[node_index + 1])

    def get_neighbours(self, node_index: int) -> IntArray:
        """Return the senders of a node's links. The first is the node itself."""
        return self.graph.links[1][self.get_link_slice(node_index)]
