"""The record of format 1, which has no field for replacements. Nothing writes that format."""

import sys
from collections.abc import Sequence
from typing import Any

from dcm.consensus.record_limits import RecordLimits
from dcm.messages import abi

RECORD_LIMITS = RecordLimits(500, lambda name: 1, max_admissions=sys.maxsize, max_body_size=sys.maxsize)
MAX_ON_CHAIN_ENTRIES = 512
_REPLACED_INDEX = 5


def _omit_replaced(fields: Sequence[Any]) -> list[Any]:
    return [*fields[:_REPLACED_INDEX], *fields[_REPLACED_INDEX + 1 :]]


def encode_record(types: Sequence[abi.AbiType], values: Sequence[Any]) -> bytes:
    """`types` and `values` are those of the current format."""
    return abi.encode_values(_omit_replaced(types), _omit_replaced(values))


def decode_record(types: Sequence[abi.AbiType], data: bytes) -> tuple[Any, ...]:
    """Return the values of the current format, whose fields are `types`."""
    values = abi.decode_values(_omit_replaced(types), data, "record")
    return *values[:_REPLACED_INDEX], (), *values[_REPLACED_INDEX:]
