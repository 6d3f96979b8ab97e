"""Opens the Ledger that a user names by a roster, its directory, or the contract's address."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from dcm.errors import InputError
from dcm.live.consortium_config import read_genesis_config
from dcm.runs.chain_endpoints import Endpoint, connect_chain, connect_funded_chain, convert_chain_errors
from dcm.runs.ledger import LedgerClient, LedgerConnection
from dcm.storage.run_directory import AuditFinding


def parse_hexadecimal(argument: str | Path, size: int) -> bytes | None:
    """Return the `size` bytes that `argument` spells, or None if it is a path."""
    match = re.fullmatch(f"0x([0-9a-fA-F]{{{2 * size}}})", str(argument))
    return bytes.fromhex(match[1]) if match and not Path(argument).exists() else None


@contextmanager
def open_ledger(
    source: str | Path,
    endpoint: Endpoint | None,
    keystore: str | Path | None = None,
    is_sender: bool = False,
) -> Iterator[LedgerClient]:
    address = parse_hexadecimal(source, 20)
    genesis_config = None if address else read_genesis_config(source)
    if endpoint is None:
        raise InputError("the chain's URL is missing: pass --rpc or set DCM_RPC")
    chain = connect_funded_chain(endpoint, keystore) if is_sender else connect_chain(endpoint)
    with convert_chain_errors(), closing(chain):
        if genesis_config:
            try:
                client = LedgerConnection.attach(genesis_config, chain).client
            except AuditFinding as finding:
                raise InputError(f"{source} does not match this chain: {finding.detail}") from None
        else:
            assert address is not None
            if not (client := LedgerClient(chain, address)).is_genuine():
                raise InputError(f"the chain has no Ledger at {source}")
        yield client
