"""A mapping of bytes that keeps a long chain's transactions and receipts out of memory."""

import io
import tempfile
import weakref
from collections.abc import Iterator, MutableMapping
from functools import cached_property
from typing import IO

# Values up to this size stay in memory. They include the state trie's nodes, which are read most often.
_MAX_RESIDENT_SIZE = 1024


class SpillingDict(MutableMapping[bytes, bytes]):
    """Keeps up to `budget` bytes of large values in memory, and later ones in an anonymous temporary file."""

    def __init__(self, budget: int) -> None:
        self._remaining_budget = budget
        self._entries: dict[bytes, bytes | tuple[int, int]] = {}

    @cached_property
    def _file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile()  # noqa: SIM115 (closed when the mapping is finalised)
        weakref.finalize(self, file.close)
        return file

    def __setitem__(self, key: bytes, value: bytes) -> None:
        if len(value) > _MAX_RESIDENT_SIZE:
            self._remaining_budget -= len(value)
            if self._remaining_budget < 0:
                offset = self._file.seek(0, io.SEEK_END)
                self._file.write(value)
                self._file.flush()
                self._entries[key] = offset, len(value)
                return
        self._entries[key] = value

    def __getitem__(self, key: bytes) -> bytes:
        entry = self._entries[key]
        if not isinstance(entry, tuple):
            return entry
        offset, size = entry
        self._file.seek(offset)
        return self._file.read(size)

    def __delitem__(self, key: bytes) -> None:
        del self._entries[key]

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)
