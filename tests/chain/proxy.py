"""A JSON-RPC proxy on a loopback port, for fault injection."""

import json
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from chain.rpc.connection import RpcResponseError


class Disconnect(Exception):
    """Makes the proxy close the connection without a response."""


class HttpStatus(Exception):
    """Makes the proxy respond with this HTTP status and no JSON."""


class RpcProxy:
    """Forwards requests to anvil. If set, `handlers[method]` gets the parameters and responds instead."""

    def __init__(self, anvil):
        self.forward_request = anvil.send_request
        self.handlers = {}
        self.requests = []
        self.last_target_and_authorization = None
        self._close_event = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _RequestHandler)
        self._server.proxy = self
        self.host = f"127.0.0.1:{self._server.server_port}"
        self.url = f"http://{self.host}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def handle_once(self, method, handler):
        def handle_first_request(*parameters):
            del self.handlers[method]
            return handler(*parameters)

        self.handlers[method] = handle_first_request

    def get_requests(self, method):
        """Return the parameters of each request for `method`."""
        return [parameters for name, parameters in self.requests if name == method]

    def block_until_closed(self, *parameters):
        self._close_event.wait()
        raise Disconnect

    def close(self):
        self._close_event.set()
        self._server.shutdown()
        self._server.server_close()


def create_failing_handler(error):
    def raise_error(*parameters):
        raise error

    return raise_error


def create_rpc_error(reason, data=None):
    return RpcResponseError(reason, reason, data)


class _RequestHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        proxy = self.server.proxy
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method, parameters = request["method"], request["params"]
        proxy.requests.append((method, parameters))
        proxy.last_target_and_authorization = self.path, self.headers["Authorization"]
        try:
            handler = proxy.handlers.get(method)
            result = handler(*parameters) if handler else proxy.forward_request(method, *parameters)
            response = {"result": result}
        except RpcResponseError as error:
            response = {"error": {"code": -32000, "message": error.reason, "data": error.data}}
        except HttpStatus as status:
            self.send_error(*status.args)
            return
        except Disconnect:
            return
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}).encode())

    def log_message(self, *arguments):
        pass


def simulate_lag(proxy, is_lagging, truncates_logs=False):
    """Whenever `is_lagging()` holds, respond as a geth node that lacks the latest block.

    With `truncates_logs`, such a node shortens a log range without an error, as anvil and Hardhat do.
    """

    def handle_request(method, *parameters):
        forward = partial(proxy.forward_request, method)
        if not is_lagging():
            return forward(*parameters)
        head = max(int(proxy.forward_request("eth_blockNumber"), 16) - 1, 0)

        def resolve_tag(tag):
            if tag.startswith("0x") and int(tag, 16) > head:
                raise create_rpc_error("header not found")
            return tag if tag.startswith("0x") else hex(head)

        match method, parameters:
            case "eth_blockNumber", _:
                return hex(head)
            case "eth_getTransactionReceipt", _:
                receipt = forward(*parameters)
                return receipt if receipt and int(receipt["blockNumber"], 16) <= head else None
            case "eth_getBlockByNumber", (tag, has_transactions):
                block = forward(hex(head) if tag == "latest" else tag, has_transactions)
                return block if block and int(block["number"], 16) <= head else None
            case "eth_getLogs", (page,):
                if int(page["toBlock"], 16) > head and not truncates_logs:
                    raise create_rpc_error("block range extends beyond current head block")
                return [log for log in forward(page) if int(log["blockNumber"], 16) <= head]
            case _, (query, *tags):
                return forward(query, resolve_tag(tags[0] if tags else "latest"))

    for name in (
        *("blockNumber", "getTransactionReceipt", "getBlockByNumber", "getLogs"),
        *("call", "estimateGas", "getCode", "getTransactionCount"),
    ):
        proxy.handlers[f"eth_{name}"] = partial(handle_request, f"eth_{name}")
