"""The inputs that the aggregator and worker drivers have in common."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from dcm.consensus.round import Round
from dcm.consensus.size_limits import get_size_limit
from dcm.live.approvals import find_successor_peer
from dcm.live.committee_monitor import CommitteeMonitor
from dcm.live.consortium_config import ConsortiumConfig
from dcm.live.node_storage import NodeStorage
from dcm.live.peer_directory import PeerDirectory
from dcm.messages.envelope import MessageKind
from dcm.messages.keys import PrivateKey
from dcm.messages.node import Node
from dcm.messages.transport_keys import derive_transport_key
from dcm.network.channel import MessageChannel
from dcm.network.transport import EndpointInUseError, Transport
from dcm.runs.genesis_config import GenesisConfig
from dcm.runs.ledger import LedgerConnection
from dcm.workload.protocols import Workload
from dcm.workload.scenario import Scenario

ENDPOINT_RELEASE_TIMEOUT = 120.0
"""Seconds that a successor waits for its endpoint, on which its predecessor may still listen."""


@dataclass(frozen=True, kw_only=True)
class NodeContext:
    config: ConsortiumConfig
    genesis_config: GenesisConfig
    peer_directory: PeerDirectory
    committee_monitor: CommitteeMonitor
    scenario: Scenario
    workload: Workload
    first_round: Round
    private_key: PrivateKey
    storage: NodeStorage
    ledger: LedgerConnection | None
    listen_endpoint: str | None
    """The endpoint to bind instead of the one in `config`."""
    is_stop_requested: Callable[[], bool]
    resources: ExitStack
    """Closed when the node exits."""

    def prefetch_samples(self, round_number: int) -> None:
        """The lookahead depends on the key, so that the nodes of one machine do not all prefetch at once."""
        self.workload.prefetch_samples(round_number, self.private_key.public.data[-1] / 256)

    def open_channel(self, node: Node) -> MessageChannel:
        """The caller sets the peers of the channel's transport."""
        codec = self.first_round.committee.codec
        transport = Transport(
            node.name,
            derive_transport_key(self.private_key),
            codec.domain.run_id,
            max_message_bytes=max(get_size_limit(self.first_round, kind) for kind in MessageKind),
        )
        self.resources.callback(transport.close)
        if endpoint := self.config.endpoints.get(node.name):
            transport.listen(self.listen_endpoint or endpoint)
        elif successor := find_successor_peer(self.committee_monitor.state.committee, node.name):
            self._listen_as_successor(transport, self.listen_endpoint or str(successor.endpoint))
        return MessageChannel(
            node,
            self.private_key,
            codec,
            transport,
            loss_probability=self.scenario.network.loss,
            seed=self.scenario.seed,
        )

    def _listen_as_successor(self, transport: Transport, endpoint: str) -> None:
        deadline = time.monotonic() + ENDPOINT_RELEASE_TIMEOUT
        while not self.is_stop_requested():
            try:
                transport.listen(endpoint)
                return
            except EndpointInUseError:
                if time.monotonic() >= deadline:
                    raise
            time.sleep(0.2)
