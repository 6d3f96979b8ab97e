import pytest

from chain.urls import redact_url


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://me:pw@node.example/v3/token?key=x#y", "https://node.example"),
        ("http://127.0.0.1:8545", "http://127.0.0.1:8545"),
        ("http://me:p@w@[::1]:8545?key=x", "http://[::1]:8545"),
        ("https://me:12/34@node.example", "https://redacted.invalid"),
        ("https://me:pw", "https://redacted.invalid"),
        ("node.example/token", "https://redacted.invalid"),
    ],
)
def test_redacted_url_has_only_scheme_host_and_port(url, expected):
    assert redact_url(url) == expected
