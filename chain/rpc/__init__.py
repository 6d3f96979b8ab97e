"""A chain that is accessed over JSON-RPC."""

from chain.rpc.backend import RpcChain

__all__ = ["RpcChain"]
