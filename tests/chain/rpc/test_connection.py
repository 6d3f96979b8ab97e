import logging
import ssl
import threading
import time
import traceback
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from web3.exceptions import Web3RPCError

from chain.rpc import RpcChain
from chain.rpc.connection import RpcResponseError
from chain.rpc.http_connection import HttpConnection
from chain.types import ChainError
from tests.chain.proxy import Disconnect, HttpStatus, create_failing_handler, create_rpc_error

SECRET = "s3cr3t"
RESPONSE_BODY = b'{"result": "0x1"}'


def send_result(handler):
    handler.send_response(200)
    handler.send_header("Content-Length", str(len(RESPONSE_BODY)))
    handler.end_headers()
    handler.wfile.write(RESPONSE_BODY)


@contextmanager
def serve_http(write_response, tls_context=None):
    """Serve HTTP/1.1 on a loopback port. Yield the URL and the (client port, target) of each request."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            requests.append((self.client_address[1], self.path))
            with suppress(OSError):
                write_response(self)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls_context:
            server.socket = tls_context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"{'https' if tls_context else 'http'}://127.0.0.1:{server.server_port}", requests
        finally:
            server.shutdown()


@pytest.fixture
def certificate_path(tmp_path):
    """A PEM file with a self-signed certificate for 127.0.0.1 and its private key."""
    key = ec.generate_private_key(ec.SECP256R1())
    name, now, day = x509.Name.from_rfc4514_string("CN=test"), datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]), False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path = tmp_path / "certificate.pem"
    path.write_bytes(certificate.public_bytes(pem) + key_pem)
    return path


@pytest.mark.parametrize(
    "url",
    [
        "ws://127.0.0.1/{}",
        "{}",
        "http:///{}",
        "http://me:{}",
        "http://[{}",
        "http://127.0.0.1/{} x",
        "http://a..b/{}",
    ],
)
def test_invalid_url_is_rejected_without_disclosure(url):
    with pytest.raises(ChainError, match="not a valid") as error_info:
        RpcChain(url.format(SECRET))
    assert SECRET not in "".join(traceback.format_exception(error_info.value))


@pytest.mark.parametrize(
    "failure",
    [
        Disconnect(),
        HttpStatus(401),
        HttpStatus(503),
        create_rpc_error(f"no /v3/{SECRET}a, {SECRET}b, me:{SECRET}@ \x1b[2J"),
    ],
    ids=["disconnect", "401", "503", "echo"],
)
def test_credentials_reach_the_node_but_no_message_or_log(proxy, failure, caplog):
    caplog.set_level(logging.DEBUG)
    chain = RpcChain(f"http://me:{SECRET}%40@{proxy.host}/v3/{SECRET}a?key={SECRET}b", patience=0.05)
    proxy.handlers["eth_chainId"] = create_failing_handler(failure)
    for read_chain_id in (lambda: chain.chain_id, lambda: chain.web3.eth.chain_id):
        with pytest.raises((ChainError, Web3RPCError), match=proxy.url) as error_info:
            read_chain_id()
        output = "".join(traceback.format_exception(error_info.value)) + repr(chain) + repr(error_info.value)
        assert SECRET not in output
        assert "\x1b" not in output
    assert proxy.last_target_and_authorization == (f"/v3/{SECRET}a?key={SECRET}b", "Basic bWU6czNjcjN0QA==")
    transport_log = [record.getMessage() for record in caplog.records if record.name.startswith("urllib3")]
    assert transport_log
    assert SECRET not in "".join(transport_log)


@pytest.mark.parametrize(
    "failure",
    [Disconnect(), *map(HttpStatus, (429, 500, 504)), create_rpc_error("Rate limit exceeded"), None],
    ids=["disconnect", "429", "500", "504", "rate limit", "no response"],
)
def test_transient_failure_is_retried(proxy, failure):
    proxy.handle_once("eth_chainId", create_failing_handler(failure) if failure else proxy.block_until_closed)
    assert RpcChain(proxy.url, patience=4).chain_id == 31337
    assert len(proxy.requests) > 1


def test_retry_delay_grows_to_a_bound(proxy, monkeypatch):
    def fail_first_requests():
        if len(proxy.requests) <= 12:
            raise HttpStatus(503)
        return "0x1"

    delays = []
    monkeypatch.setattr("urllib3.Retry.sleep", lambda retry: delays.append(retry.get_backoff_time()))
    proxy.handlers["eth_chainId"] = fail_first_requests
    assert RpcChain(proxy.url).chain_id == 1
    assert delays[0] < delays[1] < delays[4] < 0.8 <= min(delays[6:]) <= max(delays) < 1


def test_client_error_is_not_retried(proxy):
    proxy.handle_once("eth_chainId", create_failing_handler(HttpStatus(403)))
    with pytest.raises(ChainError, match="rejected eth_chainId: HTTP 403"):
        _ = RpcChain(proxy.url).chain_id


def test_unresponsive_node_times_out(proxy):
    proxy.handlers["eth_chainId"] = proxy.block_until_closed
    with pytest.raises(ChainError, match=r"did not answer eth_chainId for 0\.1 s: no response in 1 s"):
        _ = RpcChain(proxy.url, patience=0.1).chain_id


@pytest.mark.parametrize("result", [7, "text", [], {"number": "0x1"}])
def test_malformed_result_is_an_error(proxy, result):
    proxy.handlers["eth_getBlockByNumber"] = lambda *_: result
    with pytest.raises(ChainError, match="malformed response"):
        RpcChain(proxy.url).get_block()


def test_slow_response_body_times_out():
    def send_slowly(handler):
        handler.send_response(200)
        handler.end_headers()
        while True:
            handler.wfile.write(b" ")
            time.sleep(0.05)

    with serve_http(send_slowly) as (url, _), pytest.raises(RpcResponseError, match="no response in 1 s"):
        HttpConnection(url, 0.1).send_request("eth_getLogs", is_splittable=True)


def test_connection_is_reused_until_it_is_closed():
    with serve_http(send_result) as (url, requests), closing(HttpConnection(url, 5)) as connection:
        results = [connection.send_request("eth_chainId") for _ in range(2)]
        connection.close()
        results.append(connection.send_request("eth_chainId"))
    assert results == ["0x1"] * 3
    assert requests[0] == requests[1] != requests[2]


def test_redirect_is_not_followed():
    def send_redirect(handler):
        handler.send_response(307)
        handler.send_header("Location", "/other")
        handler.send_header("Content-Length", "0")
        handler.end_headers()

    with (
        serve_http(send_redirect) as (url, requests),
        closing(HttpConnection(url, 5)) as connection,
        pytest.raises(RpcResponseError, match="HTTP 307"),
    ):
        connection.send_request("eth_chainId")
    assert len(requests) == 1


def test_tls_requires_a_trusted_certificate(certificate_path, monkeypatch):
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(certificate_path)
    with serve_http(send_result, tls_context) as (url, requests):
        with pytest.raises(ChainError, match="invalid certificate: self-signed"):
            HttpConnection(url, 5).send_request("eth_chainId")
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate_path))
        with closing(HttpConnection(f"{url}/v3/key", 5)) as connection:
            assert connection.send_request("eth_chainId") == "0x1"
    assert [target for _, target in requests] == ["/v3/key"]
