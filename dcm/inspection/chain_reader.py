"""Reading a run from its contract alone, without its run directory."""

from collections.abc import Iterator
from typing import override

from dcm.inspection.run_reader import RunReader
from dcm.messages.record_body import RecordBody
from dcm.runs.chain_committee import read_committee
from dcm.runs.chain_endpoints import Endpoint, open_contract
from dcm.runs.ledger import LedgerClient, RoundEvent


class ChainReader(RunReader):
    """Accepts the contract build of every released format."""

    _client: LedgerClient

    def __init__(self, endpoint: Endpoint, address: bytes) -> None:
        client = open_contract(endpoint, address)
        founder_groups = {founder.worker: founder.group for founder in client.get_founders()}
        super().__init__(client.get_deployment_parameters(), read_committee(client), founder_groups, client)

    @override
    def _iterate_rounds(self, first_round: int = 0) -> Iterator[tuple[RoundEvent, RecordBody]]:
        for event in self._client.iterate_rounds(first_round):
            yield event, RecordBody.decode(event.body, None)
