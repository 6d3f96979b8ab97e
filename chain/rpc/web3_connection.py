"""JSON-RPC through the provider and middleware of a caller's `Web3` object."""

import ast
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, override
from urllib.parse import urlsplit

from web3 import EthereumTesterProvider, Web3
from web3.datastructures import NamedElementOnion
from web3.exceptions import ProviderConnectionError, TimeExhausted, Web3RPCError
from web3.types import RPCEndpoint

from chain.rpc.connection import Connection, TransientError
from chain.types import ChainError
from chain.urls import redact_url

# These defaults of web3.py serve its own API. "validation" would reject every proof-of-authority block.
_SKIPPED_MIDDLEWARE = ("attrdict", "ens_name_to_address", "gas_price_strategy", "validation")


class Web3Connection(Connection):
    def __init__(self, web3: Web3, timeout: float) -> None:
        provider = web3.provider
        url = str(getattr(provider, "endpoint_uri", None) or "")
        super().__init__(redact_url(url) if url else type(provider).__name__, timeout, urlsplit(url))
        self.is_in_process = isinstance(provider, EthereumTesterProvider)
        middleware = [
            entry for entry in web3.middleware_onion.middleware if entry[1] not in _SKIPPED_MIDDLEWARE
        ]
        self._make_request: Any = provider.request_func(web3, NamedElementOnion(middleware))

    @override
    def close(self) -> None:
        """The caller owns the provider."""

    @override
    def _attempt_request(self, method: str, parameters: Sequence[object]) -> Any:
        try:
            response = self._make_request(RPCEndpoint(method), list(parameters))
        except Exception as error:  # Each provider and middleware has its own exception types.
            raise self._convert_exception(method, error) from None
        self._check_response(method, response)
        if "result" not in response:
            raise self.create_response_error(method, str(response.get("error")))
        return _convert_to_json(response["result"])

    def _convert_exception(self, method: str, error: Exception) -> Exception:
        reason = f"{type(error).__name__}: {error}"
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status is not None and status < 500 and status not in (408, 429):
            return self.create_response_error(method, f"HTTP {status}")
        if isinstance(error, OSError | ProviderConnectionError | TimeExhausted):
            return TransientError(reason)
        if (revert_data := _find_revert_data(error)) is not None:
            return self.create_response_error(method, "execution reverted", f"0x{revert_data.hex()}")
        response_error = self.create_response_error(method, reason)
        # Any other exception comes from a middleware, and would recur if the transaction were sent again.
        is_from_node = self.is_in_process or isinstance(error, Web3RPCError)
        return response_error if is_from_node else ChainError(str(response_error))


def _find_revert_data(error: BaseException | None) -> bytes | None:
    """eth-tester raises `TransactionFailed` with the data's repr, or from py-evm's `Revert` with the data."""
    while error is not None:
        if type(error).__name__ in ("Revert", "TransactionFailed") and error.args:
            data = error.args[0]
            with suppress(ValueError, SyntaxError):
                if isinstance(data := ast.literal_eval(data) if isinstance(data, str) else data, bytes):
                    return data
        error = error.__cause__ or error.__context__
    return None


def _convert_to_json(value: object) -> object:
    """eth-tester and some middleware return integers and bytes where JSON-RPC has hexadecimal strings."""
    match value:
        case bool():
            return value
        case int():
            return hex(value)
        case bytes():
            return f"0x{bytes(value).hex()}"
        case Mapping():
            return {key: _convert_to_json(item) for key, item in value.items()}
        case list() | tuple():
            return [_convert_to_json(item) for item in value]
    return value
