"""Reading the submitter's registry settings without their credentials, and the hosts they name."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from purrallel.ecosystems.files import read_text
from purrallel.models.hosts import HostRule
from purrallel.support.redaction import strip_url_credentials

_CERTIFICATES = ["SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"]
_CERTIFICATES += ["NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"]
_URL = re.compile(r"""https?://[^\s"'<>,|)\]]+""")
_SECRET_KEY = re.compile(r"(?i)token|passw|secret|credential|auth|proxy")
_UUID = re.compile(r"(?i)[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_MAX_HOSTS = 30
_REMOVED_TOKEN = "token-removed-by-purrallel"


def get_certificate_variables() -> dict[str, str]:
    return read_variables(*_CERTIFICATES)


def read_variables(*patterns: str) -> dict[str, str]:
    """Return this shell's variables whose names match, without their credentials."""
    pattern = re.compile("|".join(patterns))
    return {
        name: strip_credentials(value)
        for name, value in os.environ.items()
        if pattern.fullmatch(name)
    }


def strip_credentials(setting: Any) -> Any:
    """Remove each URL's login, query and path tokens, and each key that names a secret."""
    if isinstance(setting, dict):
        return {
            key: strip_credentials(value)
            for key, value in setting.items()
            if not _SECRET_KEY.search(key)
        }
    if isinstance(setting, list):
        return list(map(strip_credentials, setting))
    if isinstance(setting, str):
        return _URL.sub(_remove_path_tokens, strip_url_credentials(setting))
    return setting


def _remove_path_tokens(url: re.Match[str]) -> str:
    """Some registries take a token as a segment of the path. It is recognized by its randomness."""
    scheme, _, host, *segments = url[0].split("/")
    redacted = (_REMOVED_TOKEN if _is_token(segment) else segment for segment in segments)
    return "/".join([scheme, "", host, *redacted])


def _is_token(segment: str) -> bool:
    """Words and numbers are longer, on average, than the runs of one kind in a random string."""
    words = re.findall(r"[A-Za-z0-9]{12,}", segment)
    runs = (re.findall(r"[A-Z][a-z]{2,}|[A-Z]{1,4}|[a-z]+|\d+", word) for word in words)
    is_random = any(len(parts) > max(4, len("".join(parts)) / 4) for parts in runs)
    return is_random or bool(_UUID.search(segment))


def extract_hosts(*texts: str) -> tuple[str, ...]:
    """Return an allow-list entry for each server that has an address in `texts`."""
    rules = {}
    for address in {"/".join(url.split("/")[:3]) for text in texts for url in _URL.findall(text)}:
        try:
            url = urlsplit(address)
            entry = f"{url.hostname}:{url.port or (443 if url.scheme == 'https' else 80)}"
            rules[entry] = HostRule.parse(entry)
        except ValueError:
            continue
    return tuple(sorted(entry for entry, rule in rules.items() if rule.is_exact)[:_MAX_HOSTS])


def extract_paths(settings: Mapping[str, str] | Iterable[str]) -> tuple[str, ...]:
    """Return the certificates and local registries that settings name, but no private key."""
    values = settings.values() if isinstance(settings, Mapping) else settings
    words = (word for value in values for word in re.split(r"""[\s,|"']+""", value))
    paths = (unquote(word.removeprefix("file://")) for word in words)
    readable = [path for path in paths if path.startswith("/") and os.access(path, os.R_OK)]
    return tuple(
        path
        for path in dict.fromkeys(
            [
                *readable,
                *(linked for index in readable for linked in _iter_linked_directories(index)),
            ]
        )
        if "PRIVATE KEY" not in read_text(Path(path)) and not os.path.lexists(f"{path}/private")
    )


def _iter_linked_directories(index: str) -> Iterator[str]:
    """Yield the sibling directories that the HTML pages of a local package `index` link to."""
    for page in islice(Path(index).glob("*/index.html"), 5):
        for link in re.findall(r"""href=["']([^"'#]+)""", read_text(page))[:5]:
            url, parent = urlsplit(urljoin(page.as_uri(), link)), Path(index).parent
            if url.scheme == "file" and parent in (file := Path(unquote(url.path))).parents:
                yield str(parent / file.relative_to(parent).parts[0])
