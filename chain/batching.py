"""Splitting a list of contract inputs into transactions of bounded gas."""

from collections.abc import Callable, Iterator, Sequence

from chain.contract_build import has_replacements
from chain.types import Admission, CertifiedRecord, Registration

# At CALLDATA_BYTE_GAS this is 100 KB of calldata, below the common transaction pool limit of 128 KB.
MAX_BATCH_GAS = 4_000_000

# Upper bounds, used only to split batches.
CALLDATA_BYTE_GAS = 40  # EIP-7623; also covers copying, hashing and logging the byte
STORED_BYTE_GAS = 800  # a byte of admissions or silencings: 22,100 per new storage word, plus the loop
ITEM_GAS = 12_000  # decoding an item and emitting its event
ADMISSION_GAS = 50_000  # two new storage words
DEPOSIT_GAS = 25_000  # one new storage word


def split_into_batches[Item](
    items: Sequence[Item], estimate_gas: Callable[[Item], int]
) -> Iterator[Sequence[Item]]:
    """Split `items` into batches within MAX_BATCH_GAS. An item above the limit forms its own batch."""
    start = batch_gas = 0
    for index, item_gas in enumerate(map(estimate_gas, items)):
        if batch_gas + item_gas > MAX_BATCH_GAS and index > start:
            yield items[start:index]
            start, batch_gas = index, 0
        batch_gas += item_gas
    if items:
        yield items[start:]


def split_records(records: Sequence[CertifiedRecord]) -> Iterator[Sequence[CertifiedRecord]]:
    """Split `records` into batches. A replacement ends its batch: other keys certify the next record."""
    start = 0
    for stop, certified_record in enumerate(records, 1):
        if stop == len(records) or has_replacements(certified_record.record):
            yield from split_into_batches(records[start:stop], estimate_record_gas)
            start = stop


def estimate_registration_gas(registration: Registration) -> int:
    size = len(registration.public_key) + len(registration.proof)
    return ITEM_GAS + DEPOSIT_GAS + CALLDATA_BYTE_GAS * size


def estimate_founder_gas(founder: Admission) -> int:
    return ITEM_GAS + ADMISSION_GAS + CALLDATA_BYTE_GAS * len(founder.worker.encode())


def estimate_record_gas(certified_record: CertifiedRecord) -> int:
    # In every format, word 3 of a record is the offset of `admitted`, and the word before that list is the
    # offset of `body`. The lists that write to storage lie between the two, each with a length word.
    record = certified_record.record
    lists_offset = int.from_bytes(record[96:128])
    stored_size = int.from_bytes(record[lists_offset - 32 : lists_offset]) - lists_offset - 96
    return ITEM_GAS + CALLDATA_BYTE_GAS * len(record) + STORED_BYTE_GAS * max(stored_size, 0)
