"""Private key files, which only their owner may read."""

import os
from pathlib import Path
from typing import Literal
from urllib.parse import quote

import msgspec

from dcm.errors import InputError, ProtocolViolation, describe_unknown_name
from dcm.messages.keys import (
    DsaScheme,
    Ed25519Scheme,
    PrivateKey,
    PublicKey,
    Secp256k1Scheme,
    SignatureScheme,
)
from dcm.messages.transport_keys import create_binding, verify_binding
from dcm.scenarios.loading import read_file
from dcm.storage.run_directory import GENESIS_CONFIG_FILE

KEYS_DIRECTORY = "keys"
AGGREGATOR_SCHEME = "ethereum"
SCHEMES: dict[str, type[SignatureScheme]] = {
    AGGREGATOR_SCHEME: Secp256k1Scheme,
    "dsa": DsaScheme,
    "ed25519": Ed25519Scheme,
}
MAX_KEY_FILE_BYTES = 2**20


class _KeyFile(msgspec.Struct, forbid_unknown_fields=True):
    scheme: Literal["ethereum", "dsa", "ed25519"]
    secret: str


def get_key_path(consortium_directory: Path, node_name: str) -> Path:
    return consortium_directory / KEYS_DIRECTORY / f"{quote(node_name, safe='')}.key"


def check_outside_run_directory(path: Path) -> None:
    """A run directory is meant to be shared, so it must not contain private files."""
    for parent in path.resolve().parents:
        if (parent / GENESIS_CONFIG_FILE).exists():
            raise InputError(
                f"{path} is inside the run directory {parent}, which must not contain keys: use another path"
            )


def encode_key(scheme_name: str, private_key: PrivateKey) -> bytes:
    """Return the content of a key file."""
    return msgspec.json.encode({"scheme": scheme_name, "secret": private_key.secret.hex()}) + b"\n"


def write_key(path: Path, scheme_name: str, private_key: PrivateKey) -> None:
    check_outside_run_directory(path)
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except OSError as error:
        raise InputError(f"cannot create the key file {path}: {error.strerror}") from None
    with os.fdopen(descriptor, "wb") as file:
        file.write(encode_key(scheme_name, private_key))
        file.flush()
        os.fsync(descriptor)


def make_key(file: str | Path, scheme: str = AGGREGATOR_SCHEME) -> str:
    """Write a new private key to `file`, and return its identity. An aggregator's scheme is "ethereum"."""
    if scheme not in SCHEMES:
        raise InputError(describe_unknown_name("scheme", scheme, SCHEMES))
    private_key = SCHEMES[scheme]().generate_key()
    write_key(Path(file), scheme, private_key)
    return format_identity(private_key)


def format_identity(private_key: PrivateKey) -> str:
    """Return the public key, followed by the binding of its transport key, in hexadecimal."""
    return f"0x{private_key.public.data.hex()}{create_binding(private_key).hex()}"


def parse_identity(node_name: str, identity: str, scheme: SignatureScheme) -> tuple[PublicKey, bytes]:
    """Return the public key and the verified binding of an output of `format_identity`."""
    try:
        data = bytes.fromhex(identity.strip().lower().removeprefix("0x"))
        key_data, binding = data[: scheme.public_key_size], data[scheme.public_key_size :]
        if not binding:
            raise ValueError("it has no transport key, which dcm 0.1.0 did not print")
        return verify_binding(scheme.load_public_key(key_data), binding), binding
    except (ValueError, ProtocolViolation) as error:
        raise InputError(
            f"the public key of {node_name} is invalid: {error}. Expected the whole output of dcm consortium "
            "key, for the node's signature scheme; its owner can print it again with "
            "dcm consortium key FILE --show"
        ) from None


def read_key(path: Path) -> PrivateKey:
    """`path` may be a pipe, so that a key need never be on disk."""
    if path.is_fifo():
        with path.open("rb") as pipe:
            content = pipe.read(MAX_KEY_FILE_BYTES)
    else:
        content = read_file(path, MAX_KEY_FILE_BYTES)
        if path.stat().st_mode & 0o077:
            raise InputError(f"other users can access the key file {path}: chmod 600 it, or create a new key")
    try:
        key_file = msgspec.json.decode(content, type=_KeyFile)
        return SCHEMES[key_file.scheme]().load_private_key(bytes.fromhex(key_file.secret[:64]))
    except msgspec.DecodeError, ValueError:
        raise InputError(f"{path} is not a key file: create one with dcm consortium key") from None
