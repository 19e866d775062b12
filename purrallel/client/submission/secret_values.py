"""Deciding which values of `--env` and `--copy` are secrets."""

import re
from collections.abc import Iterator

from purrallel.support.redaction import MIN_SECRET_LENGTH
from purrallel.support.secret_patterns import SECRET_NAME, find_conclusive_matches

_METADATA_NAME = re.compile(
    r"(?i)publi[cs]|(?:url|uri|endpoint|host|domain|path|file|dir|name|user|email|type|mode|method"
    r"|provider|backend|algorithm|header|prefix|scopes?|audience|issuer|length|ttl|timeout"
    r"|expir\w+|region|model|version|image|commit|sha|[_.-]id)$"
)
"""`TOKEN_URL` and `KEY_FILE` describe a secret, and are not one."""
_PLACEHOLDER = re.compile(
    r"(?i)password|postgres|change[-_]?(?:me|it|this)|(?:your|replace)[-_ ][a-z_ -]+|<.*>|\$\{\w+\}"
)
_URL = re.compile(r"[\w+.:-]{1,40}://(?:(?P<userinfo>[^\s/]*)@)?[^\s/?#]*(?P<path>\S*)")
_PLAIN_VALUE = re.compile(r"[a-z_./-]+|[A-Z_]+|[\d.]+|/.*")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def find_secrets(name: str, value: str) -> list[str]:
    """Return the parts of `value` that are credentials, judging by their format or by `name`."""
    parts = [match[0] for _, match in find_conclusive_matches(value)]
    is_metadata = bool(_METADATA_NAME.search(name))
    if url := _URL.fullmatch(value):
        parts += _find_url_secrets(name, url)
    elif is_metadata or _PLACEHOLDER.fullmatch(value):
        pass
    elif value.startswith(("/", "./", "~/")) and not re.fullmatch(r"[A-Za-z0-9+/=]{20,}", value):
        pass  # It is a path, and not base64.
    elif SECRET_NAME.search(name) or _is_random(value):
        parts.append(value)
    if not url:
        parts += (part for url in _URL.finditer(value) for part in _find_url_secrets(name, url))
    return _split_lines(parts)


def find_private_values(value: str) -> list[str]:
    """Return the lines of `value` that could be a secret of an unknown kind, such as a phrase."""
    return [] if _PLAIN_VALUE.fullmatch(value) or _URL.fullmatch(value) else _split_lines([value])


def _find_url_secrets(name: str, url: re.Match[str]) -> Iterator[str]:
    user, _, password = (url["userinfo"] or "").partition(":")
    parts = [user] if _is_random(user) else []
    if password and password != user and not _PLACEHOLDER.fullmatch(password):
        parts.append(password)
    path, _, query = url["path"].partition("?")
    parts += filter(_is_random, path.split("/"))
    for key, value in re.findall(r"([\w.-]{1,80})=([^&;#]+)", f"{path};{query}"):
        parts += find_secrets(key, value)
    if parts or ("webhook" in name.lower() and "localhost" not in url[0] and path.strip("/")):
        yield from (url[0], *parts)


def _is_random(value: str) -> bool:
    """Whether `value` has a generated token in it, unlike `us-east-1` or `MyShopApplication`."""
    for word in re.findall(r"[A-Za-z0-9]{8,}", value):
        digit_runs, upper_runs = (len(re.findall(run, word)) for run in (r"\d+", "[A-Z]+"))
        if digit_runs >= 3 or (len(word) >= 20 and digit_runs + upper_runs >= len(word) / 5):
            return True
        if len(word) >= 16 and digit_runs and word.lower().strip("0123456789abcdef") == "":
            return True
    return bool(_UUID.search(value))


def _split_lines(values: list[str]) -> list[str]:
    lines = (line for value in values for line in value.splitlines())
    return [
        line
        for line in lines
        if len(line.strip()) >= MIN_SECRET_LENGTH
        and "\0" not in line
        and not re.fullmatch(r"-----(BEGIN|END) [A-Z0-9 ]+-----", line)
    ]
