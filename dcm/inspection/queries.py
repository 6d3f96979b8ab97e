"""`dcm.show`: selects a reader for the source, and the query to run on it."""

import re
from pathlib import Path

from dcm.errors import InputError, ProtocolViolation
from dcm.inspection.chain_reader import ChainReader
from dcm.inspection.directory_reader import DirectoryReader
from dcm.inspection.run_reader import RunReader, TextTable
from dcm.inspection.sealed_reader import SealedReader, is_too_long_to_replay
from dcm.runs.chain_endpoints import Endpoint, Web3Object, convert_chain_errors, select_endpoint
from dcm.runs.stored_run import StoredRun
from dcm.runs.summary import read_summary
from dcm.storage.run_directory import AuditFinding, RunDirectory

_CONTRACT_ADDRESS = re.compile("0x([0-9a-fA-F]{40})")


def show(
    source: str | Path,
    *,
    round: int | None = None,
    node: str | None = None,
    rpc: str | None = None,
    web3: Web3Object | None = None,
) -> list[TextTable]:
    """Describe a run, or its round `round`, or its node `node`, without auditing it.

    `source` is a run directory, or the address of a contract on the chain at the URL `rpc` or of `web3`.
    """
    try:
        with convert_chain_errors():
            # A single round is authenticated by its certificate, which avoids replaying the embedded chain.
            reader = _open_reader(source, select_endpoint(rpc, web3), replay_chain=round is None)
            if round is not None:
                return reader.describe_round(round, node)
            return reader.describe_run() if node is None else reader.describe_node(node)
    except (AuditFinding, ProtocolViolation) as error:
        raise InputError(f"cannot show {source}: {error}") from None


def _open_reader(source: str | Path, endpoint: Endpoint | None, replay_chain: bool) -> RunReader:
    address_match = _CONTRACT_ADDRESS.fullmatch(str(source))
    if not address_match or Path(source).exists():
        if replay_chain and endpoint is None and is_too_long_to_replay(read_summary(RunDirectory(source))):
            return SealedReader(StoredRun(source, replay=False))
        return DirectoryReader(StoredRun(source, endpoint, replay=replay_chain))
    if endpoint is None:
        raise InputError(f"{source} is a contract address: pass the URL of its chain with --rpc")
    return ChainReader(endpoint, bytes.fromhex(address_match[1]))
