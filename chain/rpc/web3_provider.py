"""A web3.py provider on a `Connection`. web3.py's HTTP provider writes the full URL to errors and logs."""

import json
from typing import Any, cast, override

from web3 import Web3
from web3.middleware import ExtraDataToPOAMiddleware
from web3.providers import JSONBaseProvider
from web3.types import RPCEndpoint, RPCResponse

from chain.rpc.connection import Connection, RpcResponseError


class _ConnectionProvider(JSONBaseProvider):
    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    @override
    def make_request(self, method: RPCEndpoint, params: Any) -> RPCResponse:
        json_parameters = json.loads(self.encode_rpc_request(method, params))["params"]
        try:
            response = {"result": self._connection.send_request(method, *json_parameters)}
        except RpcResponseError as error:
            response = {"error": {"code": -32000, "message": str(error), "data": error.data}}
        return cast("RPCResponse", {"jsonrpc": "2.0", "id": 1, **response})


def create_web3(connection: Connection) -> Web3:
    web3 = Web3(_ConnectionProvider(connection))
    web3.middleware_onion.inject(ExtraDataToPOAMiddleware, layer=0)  # Clique and QBFT seal blocks there.
    return web3
