"""The computation's part of a record, in the layout that the contract's `readBody` decodes."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dcm.errors import ProtocolViolation
from dcm.messages import abi
from dcm.messages.complex_parts import join_parts
from dcm.messages.serialization import Array, encode_floats

MAX_ON_CHAIN_ENTRIES = 64
"""A larger solution is stored in the annex, and the chain holds only the annex's digest."""

COMPLEX_MARKER = b"complex"
"""The prefix of `extra_data` if `solution` holds the stacked parts of a complex matrix."""

_BODY_TYPES: Sequence[abi.AbiType] = (
    "uint32",  # solution rows
    "uint32",  # solution columns
    "bytes",  # solution, or empty if it is in the annex
    "bytes",  # weights
    "bytes",  # scores
    ["string"],  # marked workers
    "bytes32",  # SHA-256 of the annex
    "bytes",  # extra data
)

_MOVED_LIST_TYPES: Sequence[abi.AbiType] = (["string"], "bytes")
_MOVED_MARKER = ""
"""The only entry of `marked` in a compact body. No worker has this id."""


class RecordBody(NamedTuple):
    solution: Array
    weights: Array
    scores: Array
    marked: Sequence[str]
    worker_state: bytes = b""
    """State that workers need in addition to the solution. It is stored in the annex."""
    extra_data: bytes = b""
    """Data specific to the scenario kind. It is stored on the chain."""
    has_omitted_lists: bool = False
    """Whether `marked` and `extra_data` are unknown: the body is compact, and was decoded without annex."""

    @property
    def is_complex(self) -> bool:
        return self.extra_data.startswith(COMPLEX_MARKER)

    def get_solution(self) -> NDArray[Any]:
        """Return the solution as users see it, which is complex for a complex equation."""
        return join_parts(self.solution) if self.is_complex else self.solution

    def encode(self, max_on_chain_entries: int = MAX_ON_CHAIN_ENTRIES) -> tuple[bytes, bytes]:
        """Return the encoded body, for the record, and its annex, for the evidence."""
        inline_solution, annex = encode_floats(self.solution), self.worker_state
        if self.solution.size > max_on_chain_entries:
            inline_solution, annex = b"", inline_solution + annex
        arrays = (inline_solution, encode_floats(self.weights), encode_floats(self.scores))
        values = (*self.solution.shape, *arrays, self.marked, hashlib.sha256(annex).digest(), self.extra_data)
        return abi.encode_values(_BODY_TYPES, values), annex

    def encode_compact(self) -> tuple[bytes, bytes]:
        """Like `encode`, with `marked` and `extra_data` at the end of the annex. The body has their size."""
        lists = abi.encode_values(_MOVED_LIST_TYPES, (self.marked, self.extra_data))
        extra_data = (COMPLEX_MARKER if self.is_complex else b"") + len(lists).to_bytes(4)
        return self._replace(
            marked=[_MOVED_MARKER], worker_state=self.worker_state + lists, extra_data=extra_data
        ).encode()

    @classmethod
    def decode(cls, body: bytes, annex: bytes | None) -> Self:
        """If `annex` is None, a solution that is stored in the annex is decoded as an empty matrix."""
        values = abi.decode_values(_BODY_TYPES, body, "body")
        row_count, column_count, solution, weights, scores, marked, annex_digest, extra_data = values
        is_compact = list(marked) == [_MOVED_MARKER]
        has_omitted_lists = is_compact and annex is None
        if annex is None:
            annex = b""
            if not solution:
                row_count = column_count = 0
        elif hashlib.sha256(annex).digest() != annex_digest:
            raise ProtocolViolation("annex", "the annex does not match the digest in the record")
        if has_omitted_lists:
            marked, extra_data = [], extra_data[:-4]
        elif is_compact:
            offset = max(len(annex) - int.from_bytes(extra_data[-4:]), 0)
            marked, extra_data = abi.decode_values(_MOVED_LIST_TYPES, annex[offset:], "annex")
            annex = annex[:offset]
        if (entry_count := row_count * column_count) > MAX_ON_CHAIN_ENTRIES and not solution:
            solution, annex = annex[: 8 * entry_count], annex[8 * entry_count :]
        if len(solution) != 8 * entry_count or len(weights) % 8 or len(scores) % 8:
            raise ProtocolViolation(
                "format",
                f"the body's arrays have invalid lengths: {len(solution)} bytes for a {row_count}x"
                f"{column_count} solution, {len(weights)} for the weights, {len(scores)} for the scores",
            )
        solution, weights, scores = (np.frombuffer(data, "<f8") for data in (solution, weights, scores))
        solution = solution.reshape(row_count, column_count)
        return cls(solution, weights, scores, marked, annex, extra_data, has_omitted_lists)
