"""JSON-RPC over one persistent HTTP connection. No log record contains a credential."""

import json
import re
import ssl
import threading
import time
from collections.abc import Sequence
from typing import Any, override
from urllib.parse import SplitResult, urlsplit

from urllib3 import HTTPConnectionPool, HTTPSConnectionPool, exceptions
from urllib3.connection import HTTPConnection, HTTPSConnection

from chain.rpc.connection import Connection, TransientError, encode_credentials
from chain.types import ChainError
from chain.urls import redact_url

MAX_RESPONSE_SIZE = 32 << 20  # bytes


class _HiddenTargetConnection(HTTPConnection):
    """Sends every request to `target`. urllib3 logs the path that it is given, which may hold an API key."""

    def __init__(self, *arguments: Any, target: str, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._target = target

    @override
    def putrequest(self, method: str, url: str, *arguments: Any, **options: Any) -> None:
        super().putrequest(method, self._target, *arguments, **options)


class _HiddenTargetTlsConnection(_HiddenTargetConnection, HTTPSConnection):
    pass


class HttpConnection(Connection):
    """Connects on first use, and again after a failure or `close`. Concurrent requests are serialised."""

    def __init__(self, url: str, timeout: float) -> None:
        self._attempt_timeout = min(max(timeout / 4, 1), 15)
        self._lock = threading.Lock()
        try:
            self._url = _parse_url(url)
            self._pool = self._create_pool()
        except ValueError:
            raise ChainError(f"{redact_url(url)} is not a valid http:// or https:// URL") from None
        super().__init__(redact_url(url), timeout, self._url)
        self._headers = {"Content-Type": "application/json", "User-Agent": "dcm"}
        if credentials := encode_credentials(self._url):
            self._headers["Authorization"] = f"Basic {credentials}"

    @override
    def close(self) -> None:
        with self._lock:
            self._pool.close()
            self._pool = self._create_pool()

    @override
    def _attempt_request(self, method: str, parameters: Sequence[object]) -> Any:
        request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": parameters}).encode()
        try:
            return self._parse_response(method, *self._post_request(method, request))
        except TimeoutError:
            raise TimeoutError(f"no response in {self._attempt_timeout:g} s") from None

    def _create_pool(self) -> HTTPConnectionPool:
        """Unlike a `PoolManager`, a pool follows no redirect to another host."""
        url = self._url
        uses_tls = url.scheme == "https"
        options: dict[str, Any] = {"target": (url.path or "/") + (f"?{url.query}" if url.query else "")}
        pool_class = HTTPSConnectionPool if uses_tls else HTTPConnectionPool
        port = url.port or (443 if uses_tls else 80)
        pool = pool_class(url.hostname or "", port, timeout=self._attempt_timeout, retries=False, **options)
        pool.ConnectionCls = _HiddenTargetTlsConnection if uses_tls else _HiddenTargetConnection
        return pool

    def _post_request(self, method: str, request: bytes) -> tuple[int, bytearray]:
        try:
            with self._lock:
                return self._exchange_request(method, request)
        except (exceptions.HTTPError, OSError) as error:
            for cause in error.args:
                if isinstance(cause, ssl.SSLCertVerificationError):
                    message = f"{self.name} has an invalid certificate: {cause.verify_message}"
                    raise ChainError(message) from None
            # urllib3 derives NewConnectionError from its timeout error, for backward compatibility.
            if isinstance(error, exceptions.NewConnectionError):
                raise TransientError(error.__cause__ or error) from None
            if isinstance(error, exceptions.TimeoutError | TimeoutError):
                raise TimeoutError from None
            raise TransientError(str(error) or type(error).__name__) from None

    def _exchange_request(self, method: str, request: bytes) -> tuple[int, bytearray]:
        # The socket timeout applies to each read, so it does not bound a slow response.
        deadline = time.monotonic() + self._attempt_timeout
        response = self._pool.urlopen(
            "POST", "/", request, self._headers, redirect=False, preload_content=False, decode_content=False
        )
        try:
            body = bytearray()
            while chunk := response.read1(1 << 16):
                body += chunk
                if len(body) > MAX_RESPONSE_SIZE:
                    raise self.create_response_error(
                        method, f"the response exceeds {MAX_RESPONSE_SIZE} bytes"
                    )
                if time.monotonic() > deadline:
                    raise TimeoutError
            return response.status, body
        except BaseException:
            response.close()  # Otherwise the unread remainder would be parsed as the next response.
            raise
        finally:
            response.release_conn()

    def _parse_response(self, method: str, status: int, body: bytearray) -> Any:
        try:
            response = json.loads(body)
        except ValueError, RecursionError:
            response = None
        if not isinstance(response, dict):
            response = {}
        if status in (408, 504):
            raise TimeoutError
        if status in (429, 502, 503):
            raise TransientError(f"HTTP {status}")
        self._check_response(method, response)
        if status == 200 and "result" in response:
            return response["result"]
        if status == 200 or status >= 500:
            raise TransientError(f"HTTP {status} without a JSON-RPC response")
        raise self.create_response_error(method, f"HTTP {status}")


def _parse_url(url: str) -> SplitResult:
    """Raises `ValueError`, whose message may contain a credential."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or not re.fullmatch("[!-~]+", url):
        raise ValueError("invalid scheme, host or character")
    parts.hostname.encode("idna")  # Rejects an empty or overlong label, which no retry would resolve.
    return parts
