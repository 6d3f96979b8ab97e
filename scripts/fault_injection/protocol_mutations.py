"""Deliberate protocol bugs, to show that the campaign can fail."""

from contextlib import AbstractContextManager
from typing import Any
from unittest.mock import patch

from dcm.consensus import quorum, stream_round
from dcm.consensus.replica import Replica
from dcm.messages.keys import PublicKey

_compute_quorum_size, _change_view = quorum.compute_quorum_size, Replica._change_view


def _compute_lowered_quorum_size(aggregator_count: int) -> int:
    return _compute_quorum_size(aggregator_count) - 1


def _change_view_without_prepared_record(replica: Replica, view: int) -> None:
    replica.prepared = None
    _change_view(replica, view)


def _get_key_even_if_retired(committee: quorum.Committee, name: str) -> PublicKey | None:
    return committee.served_keys.get(name)


def _hash_sample_to_nothing(payload: bytes) -> bytes:
    """Every result starts with this digest, so none is bound to its sample."""
    return b""


MUTATIONS: dict[str, tuple[Any, str, Any]] = {
    "low-quorum": (quorum, "compute_quorum_size", _compute_lowered_quorum_size),
    "forgetful-view-change": (Replica, "_change_view", _change_view_without_prepared_record),
    "retired-vote": (quorum.Committee, "get_voting_key", _get_key_even_if_retired),
    "unbound-result": (stream_round, "hash_sample", _hash_sample_to_nothing),
}
"""The target, attribute name and replacement of each mutation."""


def apply_mutation(name: str) -> AbstractContextManager[Any]:
    return patch.object(*MUTATIONS[name])
