import errno
import os
import resource
from itertools import accumulate

import pytest

from chain.client import LedgerClient
from chain.embedded import EmbeddedChain
from chain.embedded.block_file import FILE_NAME, BlockReader
from chain.types import ChainError
from tests.chain.consortium import Consortium

HEADER_SIZE = 106  # bytes of a stored block before its data


def reopen_from_bytes(directory, content):
    (directory / FILE_NAME).write_bytes(content)
    return EmbeddedChain.reopen(directory)


def compute_block_offsets(directory):
    return [0, *accumulate(HEADER_SIZE + len(block.data) for block in BlockReader(directory))]


@pytest.mark.parametrize("block_number", [1, 2, 3])
def test_modified_byte_is_detected_in_its_block(ledger_directory, tmp_path, block_number):
    content = (ledger_directory / FILE_NAME).read_bytes()
    start, end = compute_block_offsets(ledger_directory)[block_number - 1 : block_number + 1]
    size = end - start
    # Both ends of each field, the middle of the data, and its last byte, which is padding.
    for offset in (0, 3, 4, 7, 8, 39, 40, 71, 72, 103, 104, 105, HEADER_SIZE, size // 2, size - 1):
        modified = bytearray(content)
        modified[start + offset] ^= 1 << offset % 8
        with pytest.raises(ChainError, match=f"block {block_number}: "):
            reopen_from_bytes(tmp_path, modified)


def test_truncated_file_reopens_as_a_prefix(ledger_directory, tmp_path):
    content = (ledger_directory / FILE_NAME).read_bytes()
    for height, offset in enumerate(compute_block_offsets(ledger_directory)[:3]):
        for extra_size in (0, 1, 8, HEADER_SIZE + 1):
            chain = reopen_from_bytes(tmp_path, content[: offset + extra_size])
            assert (chain.height, chain.torn) == (height, extra_size > 0)
    with pytest.raises(ChainError, match="no Ledger was deployed"):
        _ = reopen_from_bytes(tmp_path, b"").contract


@pytest.mark.parametrize(
    ("content", "message"), [(b"\xff" * 4 + bytes(4), "4294967295 bytes exceeds"), (bytes(200), "corrupted")]
)
def test_invalid_size_field_is_rejected(tmp_path, content, message):
    with pytest.raises(ChainError, match=f"block 1: .*{message}"):
        reopen_from_bytes(tmp_path, content)


def test_only_a_regular_file_is_read(ledger_directory, tmp_path):
    path = tmp_path / FILE_NAME
    with pytest.raises(ChainError, match="cannot read the file"):
        EmbeddedChain.reopen(tmp_path)
    for create_file in (os.mkfifo, lambda link: link.symlink_to(ledger_directory / FILE_NAME)):
        create_file(path)
        with pytest.raises(ChainError, match="not a regular file"):
            EmbeddedChain.reopen(tmp_path)
        path.unlink()


def test_failed_write_leaves_a_valid_prefix_and_can_be_retried(tmp_path):
    consortium = Consortium(tmp_path)
    records = [consortium.certify_next_record(bytes(1000), silenced=["w1.1"])]
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (compute_block_offsets(tmp_path)[-1] + 500, limits[1]))
    try:
        with pytest.raises(OSError, match=os.strerror(errno.EFBIG)):
            consortium.ledger.submit_records(records)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    chain = EmbeddedChain.reopen(tmp_path)
    assert (chain.height, chain.torn, consortium.ledger.rounds()) == (2, False, 0)

    consortium.ledger.submit_records(records)
    consortium.chain.close()
    chain = EmbeddedChain.reopen(tmp_path)
    assert LedgerClient(chain, chain.contract).get_silenced_workers() == {"w1.1": 0}
