"""JSON-RPC requests with retries, on any transport. No error message contains a credential."""

import re
import time
from abc import ABC, abstractmethod
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote

from urllib3 import Retry

from chain.types import ChainError, RpcTimeoutError

MAX_LAG = 15.0
"""Seconds for which a node may answer from an older block, as behind a load balancer."""

# The first retry is immediate. The delay then doubles from 25 ms to 0.8 s, with jitter so that processes
# that failed together do not retry together.
_RETRY_POLICY = Retry(total=None, backoff_factor=0.0125, backoff_jitter=0.05)
_MAX_BACKOFF_EXPONENT = 6

# Nodes share no error code for overload, and some use the same code for a block range that is too wide.
_OVERLOAD_PATTERN = re.compile("rate.?limit|request rate|too many requests|try again|in progress", re.I)


class RpcResponseError(ChainError):
    """The node responded with an error. `reason` and `data` are the unredacted fields of that error."""

    def __init__(self, message: str, reason: str = "", data: object = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.data = data


class TransientError(Exception):
    """The request failed, and a retry may succeed."""


class Connection(ABC):
    """`name` identifies the node in messages, and the credentials of `url` are removed from them.

    `timeout` is the number of seconds for which a request is retried.
    """

    is_in_process = False
    """Whether the chain is an object in this process: it never lags, and is not thread-safe."""

    def __init__(self, name: str, timeout: float, url: SplitResult) -> None:
        self.name = name
        self.timeout = timeout
        secrets = [url.username or "", url.password or "", url.query, *url.path.split("/")]
        secrets += [encode_credentials(url), *(value for _, value in parse_qsl(url.query))]
        self._secrets = sorted({*secrets, *map(unquote, secrets)} - {""}, key=len, reverse=True)

    @property
    def lag_timeout(self) -> float:
        return 0 if self.is_in_process else min(self.timeout / 4, MAX_LAG)

    def send_request(self, method: str, *parameters: object, is_splittable: bool = False) -> Any:
        """Return the `result` of the node's response. The node may receive the request more than once.

        If `is_splittable`, a timeout raises `RpcResponseError` at once, so that the caller can request less.
        """
        deadline = time.monotonic() + self.timeout
        retry = _RETRY_POLICY
        # urllib3's own loop limits attempts, not seconds, and misses rate limits reported with HTTP 200.
        while True:
            try:
                return self._attempt_request(method, parameters)
            except (TimeoutError, TransientError) as error:
                if is_splittable and isinstance(error, TimeoutError):
                    raise self.create_response_error(method, str(error)) from None
                cause = self._sanitize_text(str(error))
            if time.monotonic() >= deadline:
                raise RpcTimeoutError(f"{self.name} did not answer {method} for {self.timeout:g} s: {cause}")
            retry = retry.new(history=retry.history[-_MAX_BACKOFF_EXPONENT:]).increment()
            retry.sleep()

    def create_response_error(self, method: str, reason: str, data: object = None) -> RpcResponseError:
        return RpcResponseError(f"{self.name} rejected {method}: {self._sanitize_text(reason)}", reason, data)

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _attempt_request(self, method: str, parameters: Sequence[object]) -> Any:
        """Return the result. Raises `TimeoutError` or `TransientError` if a retry may succeed."""

    def _check_response(self, method: str, response: Mapping[str, Any]) -> None:
        if isinstance(error := response.get("error"), Mapping):
            reason = str(error.get("message"))
            if _OVERLOAD_PATTERN.search(reason):
                raise TransientError(reason)
            raise self.create_response_error(method, reason, error.get("data"))

    def _sanitize_text(self, text: str) -> str:
        """Remove the URL's credentials, which a node may echo, and terminal control characters."""
        for secret in self._secrets:
            # A short secret such as "v3" is masked only as a whole word, to keep the text readable.
            pattern = re.escape(secret) if len(secret) > 5 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            text = re.sub(pattern, "***", text)
        return "".join(character if character.isprintable() else " " for character in text[:300])


def encode_credentials(url: SplitResult) -> str:
    """Return the user name and password of `url` for HTTP basic authentication, or "" if it has none."""
    if url.username is None:
        return ""
    return b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
