"""Protection against an import side effect of the Ethereum libraries."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def preserve_recursion_limit() -> Iterator[None]:
    """Wrap any import that loads py-evm or py_ecc, as eth-keyfile and web3 do.

    They raise the recursion limit to 100,000, at which deeply nested input to a parser in this process can
    overflow the C stack instead of raising. The Ledger calls no other contract, so it needs no such depth.
    """
    limit = sys.getrecursionlimit()
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
