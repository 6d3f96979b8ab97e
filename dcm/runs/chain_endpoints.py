"""Opens a chain from a URL or a `Web3` object. Each back end is imported on first use."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from chain.client import LedgerClient
from chain.recursion_limit import preserve_recursion_limit
from chain.types import ChainError
from dcm.errors import InputError
from dcm.workload.scenario import check_url

if TYPE_CHECKING:
    from web3 import Web3

    from chain.embedded import EmbeddedChain
    from chain.rpc import RpcChain
    from chain.web3_chain import Web3Chain

type Chain = EmbeddedChain | RpcChain
type Web3Object = Web3
"""Evaluated lazily, so that `inspect.signature` works on public functions without importing web3.py."""
type Endpoint = str | Web3
"""A JSON-RPC URL, or the caller's connection."""


def import_embedded_chain() -> type[EmbeddedChain]:
    from chain.embedded import EmbeddedChain  # py-evm is slow to import, and a run may not need it

    return EmbeddedChain


def load_funding_key(url: str, keystore: str | Path | None = None, index: int = 0) -> bytes:
    """The key of the account that pays for gas. It never comes from a scenario."""
    from chain.funding import funding_key

    with convert_chain_errors():
        return funding_key(check_url(url), None if keystore is None else Path(keystore), index)


def select_endpoint(rpc: str | None, web3: Web3 | None) -> Endpoint | None:
    if rpc is not None and web3 is not None:
        raise InputError("pass either rpc or web3, not both")
    if isinstance(web3, str):
        raise InputError("web3 must be a Web3 object, not a string")
    return rpc if web3 is None else web3


def connect_chain(endpoint: Endpoint, funding_key: bytes | None = None) -> RpcChain:
    """Connect to a JSON-RPC node. Without `funding_key`, which needs a URL, the connection is read-only."""
    from chain.rpc import RpcChain

    with convert_chain_errors():
        if isinstance(endpoint, str):
            return RpcChain(check_url(endpoint), funding_key)
        return _import_web3_chain().connect(endpoint)


def connect_chain_lazily(url: str, keystore: str | Path | None, index: int) -> RpcChain:
    """Like `connect_chain` with `load_funding_key`, but without a request to the node."""
    from chain.funding import FundingSigner
    from chain.rpc import RpcChain

    with convert_chain_errors():
        signer = FundingSigner("the node", None if keystore is None else Path(keystore), index)
        return RpcChain(check_url(url), signer)


def probe_chain(url: str, timeout: float) -> None:
    """Raise ChainError unless the node answers within `timeout` seconds."""
    from chain.rpc import RpcChain

    with closing(RpcChain(check_url(url), None, timeout)) as chain:
        chain.get_block()


def connect_funded_chain(endpoint: Endpoint, keystore: str | Path | None = None) -> RpcChain:
    if isinstance(endpoint, str):
        return connect_chain(endpoint, load_funding_key(endpoint, keystore))
    with convert_chain_errors():
        return _import_web3_chain().connect(endpoint, True, None if keystore is None else Path(keystore))


def _import_web3_chain() -> type[Web3Chain]:
    with preserve_recursion_limit():
        from chain.web3_chain import Web3Chain

    return Web3Chain


def open_contract(endpoint: Endpoint, address: bytes) -> LedgerClient:
    """A read-only client for a Ledger of any format. Raises InputError if there is none at `address`."""
    client = LedgerClient(connect_chain(endpoint), address)
    if not client.is_genuine():
        raise InputError(f"the chain has no Ledger at 0x{address.hex()}")
    return client


@contextmanager
def convert_chain_errors() -> Iterator[None]:
    """Before a run has started, an unreachable chain or an unfunded account is an InputError."""
    try:
        yield
    except ChainError as error:
        raise InputError(str(error)) from None
