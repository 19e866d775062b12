"""The variables with which a shell names its proxies and the certificate authorities it trusts."""

import re
from collections.abc import Iterable
from typing import Literal
from urllib.parse import unquote

ProxyVariable = Literal["http_proxy", "https_proxy", "all_proxy", "no_proxy"]
AuthorityVariable = Literal[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
]


def extract_passwords(proxies: Iterable[str]) -> list[str]:
    passwords = re.findall(r"(?:^|[\s/])[^\s/:@]*:([^\s/]+)@", " ".join(proxies))
    return [*passwords, *map(unquote, passwords)]
