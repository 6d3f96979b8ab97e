"""Traces the signed results that differ from the compiled trial to the nodes that caused them."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from dcm.diffusion.experiment import Experiment
from dcm.numerics.array_types import BoolArray

MAX_LISTED_NODES = 10


def describe_false_estimates(false_estimates: Mapping[str, int]) -> str:
    listed = [f"{name} in round {round_number}" for name, round_number in false_estimates.items()]
    if len(listed) > MAX_LISTED_NODES:
        listed[MAX_LISTED_NODES:] = [f"and {len(listed) - MAX_LISTED_NODES} more"]
    return (
        "signed estimates do not follow from the scenario's rules, and the records point to "
        f"{'one or more of ' if len(listed) > 1 else ''}{', '.join(listed)}; from then on the figures are "
        "those of nodes that follow the rules, not the signed ones"
    )


class FaultAttribution:
    """A result that depends on an earlier fault differs through no fault of its node."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._has_foreign_link = np.diff(experiment.link_starts) > experiment.graph.peer_counts
        self.false_estimates: dict[str, int] = {}
        """The suspected nodes, each with its first round."""
        # Per node: whether its state depends on a false estimate, or on receptions that may be wrong.
        self._depends_on_false_estimate = np.zeros(len(experiment.graph.names), np.bool_)
        self._depends_on_unconfirmed = self._depends_on_false_estimate.copy()

    def add_suspect(self, node_index: int, round_number: int) -> None:
        self.false_estimates.setdefault(self._experiment.graph.names[node_index], round_number)
        self._depends_on_false_estimate[node_index] = True

    def attribute_mismatches(
        self,
        round_number: int,
        delivered: BoolArray,
        is_unconfirmed: BoolArray,
        mismatches: Sequence[int],
        has_false_message: Callable[[int], bool],
    ) -> bool:
        """Add the next round. Return False if unconfirmed receptions may have caused one of `mismatches`.

        `delivered` flags the links that carried a message, and `mismatches` are indices of nodes.
        `has_false_message` decides between nodes that have the same neighbours.
        """
        # Only the receptions on foreign links affect the message that a node sends in the same round.
        self._depends_on_unconfirmed |= is_unconfirmed & self._has_foreign_link
        self._propagate_dependency(self._depends_on_unconfirmed, delivered)
        self._depends_on_unconfirmed |= is_unconfirmed
        self._propagate_dependency(self._depends_on_false_estimate, delivered)
        new_mismatches = [node for node in mismatches if not self._depends_on_false_estimate[node]]
        if not new_mismatches:
            return True
        if self._depends_on_unconfirmed[new_mismatches].all():
            return False
        suspects = self._find_suspects(new_mismatches, delivered)
        for node_index in list(filter(has_false_message, suspects)) or suspects:
            self.add_suspect(node_index, round_number)
        self._depends_on_false_estimate[new_mismatches] = True
        return True

    def _propagate_dependency(self, is_dependent: BoolArray, delivered: BoolArray) -> None:
        """A node adapts with the estimates of other clusters, and then combines its peers' messages."""
        if is_dependent.any():
            (receivers, senders), is_peer_link = self._experiment.graph.links, self._experiment.is_peer_link
            for links in (delivered & ~is_peer_link, delivered & is_peer_link):
                is_dependent[receivers[links & is_dependent[senders]]] = True

    def _find_suspects(self, mismatches: list[int], delivered: BoolArray) -> list[int]:
        """Return the nodes that could have caused all `mismatches` alone, or else the mismatching nodes.

        Messages between neighbours are not stored, so a false one shows only in the results of its receivers.
        """
        if len(mismatches) == 1:
            return mismatches
        (receivers, senders), node_count = self._experiment.graph.links, len(self._depends_on_unconfirmed)
        is_mismatch = np.isin(np.arange(node_count), mismatches)
        links = delivered & self._experiment.is_peer_link
        explained_counts = np.bincount(senders[links & is_mismatch[receivers]], minlength=node_count)
        unaffected_counts = np.bincount(senders[links & ~is_mismatch[receivers]], minlength=node_count)
        candidates = np.flatnonzero(explained_counts + is_mismatch == len(mismatches))
        if not len(candidates):
            return sorted(node for node in mismatches if not self._depends_on_unconfirmed[node])
        # A false message affects each of its receivers, unless their rule rejects it.
        is_best = unaffected_counts[candidates] == unaffected_counts[candidates].min()
        return [int(node) for node in candidates[is_best]]
