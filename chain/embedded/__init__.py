"""An in-process chain on py-evm."""

from chain.embedded.backend import EmbeddedChain

__all__ = ["EmbeddedChain"]
