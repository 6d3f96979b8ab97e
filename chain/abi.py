"""The compiled artifacts of the Ledger contract, and the encoding of calls, events and errors.

eth-abi is imported on first use: the import is slow, and a run without a ledger does not need it.
"""

import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from typing import Any

from eth_hash.auto import keccak

from chain.types import ChainError

type AbiEntry = dict[str, Any]

CURRENT_FORMAT = 2
"""The stored format whose build is compiled from contracts/, and the only one that is deployed."""


@cache
def load_artifact(format: int) -> dict[str, Any]:
    path = files("chain") / "artifacts" / str(format) / "Ledger.json"
    return dict(json.loads(path.read_bytes()))


ABI: list[AbiEntry] = load_artifact(CURRENT_FORMAT)["abi"]


class AbiCodec:
    """Encodes and decodes the functions, events and errors of one ABI, by name."""

    def __init__(self, abi: Sequence[AbiEntry]) -> None:
        self._entries = {entry.get("name", "constructor"): entry for entry in abi}
        self._signature_hashes: dict[str, bytes] = {}

    def compute_signature_hash(self, name: str) -> bytes:
        """Return an event's first topic. The first four bytes are a function's or an error's selector."""
        if name not in self._signature_hashes:
            types = ",".join(_get_type_names(self._entries[name]["inputs"]))
            self._signature_hashes[name] = keccak(f"{name}({types})".encode())
        return self._signature_hashes[name]

    def encode_arguments(self, function: str, arguments: Sequence[object]) -> bytes:
        types = _get_type_names(self._entries[function]["inputs"])
        return encode_values(types, arguments, f"an argument of {function}")

    def encode_call(self, function: str, *arguments: object) -> bytes:
        return self.compute_signature_hash(function)[:4] + self.encode_arguments(function, arguments)

    def decode_result(self, function: str, data: bytes) -> tuple[Any, ...]:
        return _decode_values(function, self._entries[function]["outputs"], data)

    def decode_event(self, event: str, data: bytes) -> tuple[Any, ...]:
        """Return the fields that are not indexed."""
        fields = [field for field in self._entries[event]["inputs"] if not field["indexed"]]
        return _decode_values(event, fields, data)

    def describe_revert(self, data: bytes) -> str:
        """Format revert data as a reason such as `TooFewVotes(votes=2, quorum=3)`."""
        for name, entry in self._entries.items():
            if entry["type"] == "error" and self.compute_signature_hash(name)[:4] == data[:4]:
                values = _decode_values(name, entry["inputs"], data[4:])
                arguments = (
                    f"{field['name']}={_format_value(field['type'], value)}"
                    for field, value in zip(entry["inputs"], values, strict=True)
                )
                return f"{name}({', '.join(arguments)})"
        if data[:4] == keccak(b"Panic(uint256)")[:4]:  # a check that the compiler inserted
            return f"Panic(code={int.from_bytes(data[4:36]):#x})"
        return f"0x{data[:100].hex()}" if data else "no reason given (malformed input?)"


def encode_values(types: Sequence[str], values: Sequence[object], description: str) -> bytes:
    """Solidity's `abi.encode`. `description` names the values in the error message."""
    from eth_abi.abi import encode
    from eth_abi.exceptions import EncodingError

    try:
        return encode(types, values)
    except EncodingError as error:
        raise ChainError(f"{description} does not fit the ABI: {error}") from error


def decode_string(data: bytes) -> str:
    """Decode a Solidity string. The codec returns strings as bytes, since they need not be valid UTF-8."""
    return data.decode(errors="backslashreplace")


def _decode_values(name: str, parameters: Sequence[AbiEntry], data: bytes) -> tuple[Any, ...]:
    from eth_abi.abi import decode
    from eth_abi.exceptions import DecodingError

    types = [type_name.replace("string", "bytes") for type_name in _get_type_names(parameters)]
    try:
        return decode(types, data)
    except (DecodingError, OverflowError) as error:
        raise ChainError(f"cannot decode {name}; is this a Ledger contract? {error}") from error


def _get_type_names(parameters: Sequence[AbiEntry]) -> list[str]:
    from eth_utils.abi import collapse_if_tuple

    return [collapse_if_tuple(parameter) for parameter in parameters]


def _format_value(type_name: str, value: Any) -> str:
    if type_name == "string":
        return repr(decode_string(value[:100]))
    return f"0x{value.hex()}" if isinstance(value, bytes) else str(value)
