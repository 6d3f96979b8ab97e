"""The back end for a caller's `Web3` object."""

from pathlib import Path
from typing import Self

from web3 import Web3

from chain.ecc_backend import install_ecc_backend
from chain.funding import select_funding_key
from chain.rpc.backend import DEFAULT_TIMEOUT, RpcChain
from chain.rpc.eth_api import EthApi
from chain.rpc.signers import KeySigner, ProviderSigner, Signer
from chain.rpc.web3_connection import Web3Connection
from chain.types import ChainError


class Web3Chain(RpcChain):
    @classmethod
    def connect(cls, web3: Web3, is_writable: bool = False, keystore: Path | None = None) -> Self:
        """Transactions come from the account of `keystore`, else the default or first account of `web3`.

        If `web3` has no account, the funding key is configured as for a URL.
        """
        if not isinstance(web3, Web3):
            raise ChainError(f"web3 must be a synchronous Web3 object, not {type(web3).__name__}")
        connection = Web3Connection(web3, DEFAULT_TIMEOUT)
        if connection.is_in_process:
            install_ecc_backend()
        chain = cls(connection, _select_signer(web3, connection, keystore) if is_writable else None)
        chain.web3 = web3
        return chain


def _select_signer(web3: Web3, connection: Web3Connection, keystore: Path | None) -> Signer:
    if keystore is None:
        if isinstance(default_account := web3.eth.default_account, str):
            return ProviderSigner(Web3.to_bytes(hexstr=default_account))
        if accounts := EthApi(connection).get_accounts():
            return ProviderSigner(accounts[0])
    return KeySigner(select_funding_key(connection, keystore))
