"""A reader's position on a chain that may be reorganised.

A cursor packs a block number and a prefix of that block's hash into one 63-bit integer. The number alone
would skip the replacement blocks of a reorganisation between two reads.
"""

from typing import NamedTuple

from chain.backend import Backend, Block
from chain.types import ChainError

_HASH_PREFIX_SIZE = 3


class UnreadBlockRange(NamedTuple):
    """An inclusive range of blocks to read, and the cursor for the next read.

    `is_reset` means that the range starts at the beginning, and that earlier results may be stale.
    """

    from_block: int
    to_block: int
    cursor: int
    is_reset: bool


def get_unread_range(backend: Backend, start_block: int, cursor: int) -> UnreadBlockRange:
    """Return the blocks after `cursor`, or all from `start_block` if `cursor` (e.g. 0) matches no block."""
    # Read the latest block first: if the chain changes afterwards, the next call detects a stale cursor.
    if (latest := backend.get_block()) is None:
        raise ChainError("the chain has no latest block")
    block_number = cursor >> 8 * _HASH_PREFIX_SIZE
    if start_block <= block_number <= latest.number:
        block = latest if block_number == latest.number else backend.get_block(block_number)
        if block and _encode_cursor(block) == cursor:
            return UnreadBlockRange(block_number + 1, latest.number, _encode_cursor(latest), is_reset=False)
    return UnreadBlockRange(start_block, latest.number, _encode_cursor(latest), is_reset=True)


def _encode_cursor(block: Block) -> int:
    return block.number << 8 * _HASH_PREFIX_SIZE | int.from_bytes(block.hash[:_HASH_PREFIX_SIZE])
