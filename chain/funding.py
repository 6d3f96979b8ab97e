"""The private key of the account that pays for transactions."""

import getpass
import json
import os
import re
import sys
from contextlib import closing
from pathlib import Path
from typing import override

from chain.recursion_limit import preserve_recursion_limit
from chain.rpc.account import Account
from chain.rpc.connection import Connection, RpcResponseError
from chain.rpc.eth_api import EthApi, TransactionRequest
from chain.rpc.http_connection import HttpConnection
from chain.rpc.signers import KeySigner
from chain.types import ChainError

# Publicly known: the first accounts of the mnemonic "test test ... junk", which anvil and Hardhat fund.
TEST_KEYS = tuple(
    bytes.fromhex(key)
    for key in (
        "ac0974bec39a17e36ba4a6b4d238ff944bacb478cbed5efcae784d7bf4f2ff80",
        "59c6995e998f97a5a0044966f0945389dc9e86dae88c7a8412f4603b6b78690d",
        "5de4111afa1a4b94908f83103eb1f1706367c2e68ca870fc3fb9a804cdab365a",
        "7c852118294e51e653712a81e05800f419141751be58f605c371e15141b007a6",
        "47e179ec197488593b187f80a00eb0da91f1b9d0b13f8733639f19c30a34926a",
        "8b3a350cf5c34c9194ca85829a2df0ec3153be0318b5e2d3348e872092edffba",
        "92db14e403b83dfe3df233f83dfa3a0d7096f21ca9b0d6d6b8d88b2b4ec1564e",
        "4bbbf85ce3377467afe5d46f804f221813b2bb87f24d81f60f1fcdbf7cbf4356",
        "dbda1821b80551c9d65939329250298aa3472ba22feea921c0cf5d620ea67b97",
        "2a871d0798f97d79848a013d4936a73bf4cc922c825d33c1cf7073dff6d409c6",
    )
)

DEVELOPMENT_CHAIN_IDS = (1337, 31337)
DEVELOPMENT_CLIENT_PREFIXES = ("anvil/", "hardhatnetwork/")

_HEX_KEY_PATTERN = re.compile("(0x)?[0-9a-fA-F]{64}")
_KEY_HINT = "set DCM_KEYSTORE to a keystore file (and DCM_KEYSTORE_PASSWORD), or DCM_PRIVATE_KEY to a hex key"


def funding_key(url: str, keystore: Path | None = None, index: int = 0, patience: float = 60.0) -> bytes:
    """Return the key from `keystore`, DCM_KEYSTORE or DCM_PRIVATE_KEY, in that order of precedence.

    Without any of them, return test key `index` if `url` is a development chain. `patience` is the timeout
    in seconds for that check.
    """
    with closing(HttpConnection(url, patience)) as connection:
        return select_funding_key(connection, keystore, index)


def select_funding_key(connection: Connection, keystore: Path | None, index: int = 0) -> bytes:
    signer = FundingSigner(connection.name, keystore, index)
    signer.check_chain(EthApi(connection))
    return signer.key


class FundingSigner(KeySigner):
    """The key that `funding_key` selects. The chain is not contacted before the first transaction."""

    def __init__(self, chain_name: str, keystore: Path | None, index: int) -> None:
        key, self._error_message = _load_configured_key(keystore), None
        if key is None:
            if not 0 <= index < len(TEST_KEYS):
                raise ChainError(f"there is no test key {index}, only 0 to {len(TEST_KEYS) - 1}: {_KEY_HINT}")
            key = TEST_KEYS[index]
            self._error_message = (
                f"{chain_name} is not a development chain, so it needs a funded key: {_KEY_HINT}"
            )
        elif key in TEST_KEYS or int.from_bytes(key) < 1 << 64:
            self._error_message = (
                f"the funding key is a well-known test key, and {chain_name} is not a development chain: "
                "anyone could spend its funds, so use a secret key"
            )
        super().__init__(key)
        self.key = key

    def check_chain(self, api: EthApi) -> None:
        """Raise ChainError if the key is public knowledge, and `api` is not a development chain."""
        if self._error_message and not _is_development_chain(api):
            raise ChainError(self._error_message)
        self._error_message = None

    @override
    def send_transaction(self, api: EthApi, request: TransactionRequest) -> bytes:
        self.check_chain(api)
        return super().send_transaction(api, request)


def _is_development_chain(api: EthApi) -> bool:
    # Both conditions are needed. Production private networks use chain id 1337, and anvil can adopt the id
    # of a production chain, on which transactions signed for it would be valid too.
    if api.chain_id not in DEVELOPMENT_CHAIN_IDS:
        return False
    try:
        return api.get_client_version().lower().startswith(DEVELOPMENT_CLIENT_PREFIXES)
    except RpcResponseError:
        return False


def _load_configured_key(keystore: Path | None) -> bytes | None:
    if keystore_path := keystore or os.environ.get("DCM_KEYSTORE"):
        if _HEX_KEY_PATTERN.fullmatch(str(keystore_path)):  # Later error messages would disclose it.
            raise ChainError("the keystore must be a file path; a hex key belongs in DCM_PRIVATE_KEY")
        source, key = str(keystore_path), _decrypt_keystore(Path(keystore_path))
    elif hex_key := os.environ.get("DCM_PRIVATE_KEY", "").strip():
        if not _HEX_KEY_PATTERN.fullmatch(hex_key):
            raise ChainError("DCM_PRIVATE_KEY must be 64 hexadecimal digits, with or without 0x")
        source, key = "DCM_PRIVATE_KEY", bytes.fromhex(hex_key[-64:])
    else:
        return None
    try:
        Account(key)
    except ChainError as error:
        raise ChainError(f"{source}: {error}") from None
    return key


def _decrypt_keystore(path: Path) -> bytes:
    with preserve_recursion_limit():  # Deferred: the import is slow, and most processes have no keystore.
        from eth_keyfile.keyfile import decode_keyfile_json

        from chain.ecc_backend import install_ecc_backend

    install_ecc_backend()
    try:
        content = json.loads(path.read_bytes())
    except OSError as error:
        raise ChainError(f"cannot read the keystore {path}: {error.strerror}") from None
    except ValueError:
        raise ChainError(f"{path} is not a keystore file: it is not JSON") from None
    password = _read_password(path)
    try:
        return decode_keyfile_json(content, password.encode())
    except Exception:  # A malformed file can raise any exception, whose message may contain the content.
        raise ChainError(f"cannot decrypt {path}: the password is wrong, or it is not a keystore") from None


def _read_password(path: Path) -> str:
    if (password := os.environ.get("DCM_KEYSTORE_PASSWORD")) is not None:
        return password
    if sys.stdin is None or not sys.stdin.isatty():
        raise ChainError(f"{path} needs a password and there is no terminal: set DCM_KEYSTORE_PASSWORD")
    try:
        return getpass.getpass(f"Password of {path}: ")
    except EOFError:
        raise ChainError(f"no password was given for {path}") from None
