"""The transport keys and endpoints of the nodes of a run."""

from collections.abc import Mapping

from dcm.consensus.quorum import Committee
from dcm.consensus.round import Round
from dcm.consensus.stream import SOURCE_NAME
from dcm.live.approvals import find_successor_peer
from dcm.network.transport import Peer


class PeerDirectory:
    """A founder is in the roster, a successor in the record that appoints it, a later worker in its proof."""

    def __init__(self, founders: Mapping[str, Peer]) -> None:
        self._founders = founders

    def find_aggregator(self, committee: Committee, name: str) -> Peer | None:
        return find_successor_peer(committee, name) if name in committee.details else self._founders[name]

    def get_aggregators(self, committee: Committee) -> dict[str, Peer]:
        return {name: peer for name in committee.names if (peer := self.find_aggregator(committee, name))}

    def get_workers(self, current_round: Round) -> dict[str, Peer]:
        """Return the workers that are not silenced."""
        roster = current_round.roster
        return {
            name: self._founders.get(name) or Peer(key.transport_key)
            for name, key in roster.keys.items()
            if name not in roster.silenced
        }

    def get_source(self, current_round: Round) -> dict[str, Peer]:
        return {SOURCE_NAME: self._founders[SOURCE_NAME]} if current_round.committee.stream else {}
