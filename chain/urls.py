"""The one function that removes credentials from a URL."""

import re

# Strict, because an unescaped / ? or # in a password makes the user name parse as the host.
_URL_PATTERN = (
    r"([a-zA-Z][a-zA-Z0-9+.-]*://)(?:[^/?#]*@)?((?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?)([/?#][^@]*)?"
)


def redact_url(url: str) -> str:
    """Return the scheme, host and port of `url`. Any other component may be a credential.

    If the host can't be told from a credential, the result is a URL that never resolves (RFC 6761).
    """
    if match := re.fullmatch(_URL_PATTERN, url):
        return match[1] + match[2]
    return "https://redacted.invalid"
