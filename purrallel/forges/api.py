"""Calling a forge's REST API: paging, conditional requests, rate limits and errors."""

import json
import re
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn
from urllib.parse import quote

import httpx2

from purrallel.host.network import NetworkConfig
from purrallel.models.errors import Unavailable
from purrallel.models.goals.forge import FailingCheck
from purrallel.support.text import to_one_line
from purrallel.support.units import MIB, format_size

CONNECT_ERRORS = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)
Wait = Callable[[float], object]
"""Called with the seconds of any pause that a forge asks for. It may raise instead of waiting."""
_MAX_PAGES, _MAX_RETRIES, _MAX_RETRY_DELAY, _MAX_CACHE_SIZE = 50, 5, 3700, 500
_LOG_TAIL_BYTES, _MAX_LOG_BYTES = 32_768, 256 * MIB
_ANSI_ESCAPE = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


class ForgeError(Unavailable):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.may_have_written = False


@dataclass(frozen=True)
class ForgeProfile:
    """What the forges differ in, apart from their routes."""

    name: str
    token_variable: str
    url_variable: str
    headers: dict[str, str]
    page_size: tuple[str, int]
    """The parameter that sets it, and its largest value."""
    links_pages: bool = True
    """Whether every list names its next page in a `Link` header."""


class Json(dict[str, Any]):
    """A JSON object in a response. A missing key raises `ForgeError`."""

    def __missing__(self, key: str) -> NoReturn:
        raise ForgeError(f"The forge's answer has no `{key}`. Check the address of its API.")


class Api:
    def __init__(
        self, profile: ForgeProfile, url: str, token: str, wait: Wait, network: NetworkConfig
    ) -> None:
        self._profile, self._wait = profile, wait
        self._etag_cache: OrderedDict[str, httpx2.Response] = OrderedDict()
        # httpx2 drops `Authorization` when it is redirected to another host, but no other header.
        self._http = httpx2.Client(
            base_url=url,
            headers=profile.headers | ({"Authorization": f"Bearer {token}"} if token else {}),
            timeout=30,
            follow_redirects=True,
            **network.get_client_options(url),
        )

    def close(self) -> None:
        self._http.close()

    def get(self, route: str, **params: str) -> Json:
        body: Json = self._parse_json(self._get(httpx2.URL(route, params=params)), Json)
        return body

    def write(self, method: str, route: str, **fields: object) -> Json:
        try:
            response = self._send(method, route, json=fields)
            if response.request.method != method:  # Some redirects turn a write into a read.
                moved = f"{self._profile.name} has moved {route} to {response.url}."
                raise ForgeError(f"{moved} Correct the address.", response.history[0].status_code)
            body: Json = self._parse_json(response, Json)
        except ForgeError as error:
            was_sent = not isinstance(error.__context__, CONNECT_ERRORS)
            error.may_have_written = was_sent and (error.status or 500) >= 500
            raise
        return body

    def paginate(self, route: str, list_key: str | None = None, /, **params: str) -> Iterator[Json]:
        """Yield the items of every page of `route`. `list_key` is the field that holds them."""
        size_name, page_size = self._profile.page_size
        url, previous = httpx2.URL(route, params=params | {size_name: str(page_size)}), None
        for number in range(1, _MAX_PAGES + 1):
            response = self._get(url)
            page = (
                (self._parse_json(response, Json)[list_key] or [])
                if list_key
                else self._parse_json(response, list)
            )
            if page == previous:  # This list is not paged.
                return
            yield from page

            if next_link := response.links.get("next"):  # Only its query, so never another host.
                url = url.copy_with(query=httpx2.URL(next_link["url"]).query)
            elif page and not self._profile.links_pages:
                url, previous = url.copy_set_param("page", number + 1), page
            else:
                if (
                    len(page) >= page_size
                ):  # It would be "not modified" even when another follows it.
                    self._etag_cache.pop(str(url), None)
                return
        raise ForgeError(f"{self._profile.name}'s list is over the limit of {_MAX_PAGES} pages.")

    def read_log(self, check: FailingCheck) -> str:
        """Return the summary of `check`, and the tail of its log if that is accessible."""
        if (route := check.log_route) is None:
            return check.summary
        tail = b""
        with (
            SUPPRESS_NO_ACCESS,
            self._translate_errors(),
            closing(self._send("GET", route, stream=True)) as response,
        ):
            is_html = "html" in response.headers.get("content-type", "")  # Such as one to sign in.
            for chunk in () if is_html else response.iter_bytes():
                tail = (tail + chunk)[-_LOG_TAIL_BYTES:]
                if response.num_bytes_downloaded > _MAX_LOG_BYTES:
                    tail += (
                        f"\n(The log goes on past the limit of "
                        f"{format_size(_MAX_LOG_BYTES)}.)".encode()
                    )
                    break
        return f"{check.summary}\n\n{_ANSI_ESCAPE.sub('', tail.decode(errors='replace'))}".strip()

    def _get(self, url: httpx2.URL) -> httpx2.Response:
        """Send a conditional GET. GitHub does not count a 304 against the rate limit."""
        cached = self._etag_cache.pop(str(url), None)
        unchanged = {"If-None-Match": cached.headers["etag"]} if cached else {}
        response = self._send("GET", url, headers=unchanged)
        response = cached if cached and response.status_code == 304 else response
        if "etag" in response.headers:
            self._etag_cache[str(url)] = response
        if len(self._etag_cache) > _MAX_CACHE_SIZE:
            self._etag_cache.popitem(last=False)
        return response

    def _send(
        self, method: str, route: str | httpx2.URL, *, stream: bool = False, **request: Any
    ) -> httpx2.Response:
        for retry_count in range(_MAX_RETRIES + 1):
            with self._translate_errors():
                http_request = self._http.build_request(method, route, **request)
                response = self._http.send(http_request, stream=stream)
                if not response.is_error:
                    return response
                response.read()
            delay = _get_retry_delay(response)
            if delay is None or delay > _MAX_RETRY_DELAY or retry_count == _MAX_RETRIES:
                break
            self._wait(delay)

        profile, status = self._profile, response.status_code
        message = f"{profile.name} answered {status}: {_format_error_body(response)}."
        if delay is not None:  # Not its own 403, which a caller would take for a refusal.
            raise ForgeError(f"{message} Its rate limit is used up, so try again later.", 429)
        hint = f" Check {profile.token_variable}, and what it may do in which repositories."
        raise ForgeError(message + (hint if status in (401, 403, 404) else ""), status)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except httpx2.HTTPError as error:
            reason = str(error) or "timed out"
            message = f"{self._profile.name} gave no answer at {self._http.base_url}: {reason}."
            raise ForgeError(message) from None

    def _parse_json(self, response: httpx2.Response, json_type: type) -> Any:
        try:
            body = json.loads(response.content, object_hook=Json)
        except ValueError:
            body = response
        if body is None and json_type is list:  # That is how Gitea writes some empty lists.
            return []
        if not isinstance(body, json_type):
            name, variable = self._profile.name, self._profile.url_variable
            raise ForgeError(f"The answer is not from {name}'s API. Check {variable}.")
        return body


@dataclass(frozen=True)
class SuppressStatus:
    """A context manager that suppresses a `ForgeError` with one of `statuses`."""

    statuses: tuple[int, ...]

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> bool:
        return isinstance(error, ForgeError) and error.status in self.statuses


SUPPRESS_NOT_FOUND, SUPPRESS_NO_ACCESS = SuppressStatus((404, 410)), SuppressStatus((403, 404, 410))


def quote_name(name: str) -> str:
    return quote(name, safe="")


def _get_retry_delay(response: httpx2.Response) -> float | None:
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("retry-after", "").isdigit():
        return int(headers["retry-after"])
    for prefix in ("x-ratelimit", "ratelimit"):  # GitHub's, and GitLab's.
        reset = headers.get(f"{prefix}-reset", "")
        if headers.get(f"{prefix}-remaining") == "0" and reset.isdigit():
            return max(int(reset) - time.time(), 1)
    return 60 if response.status_code == 429 or "rate limit" in response.text.lower() else None


def _format_error_body(response: httpx2.Response) -> str:
    try:
        body = response.json()
        parts = [body.get(key) for key in ("message", "error_description", "error", "errors")]
    except ValueError, AttributeError:
        parts = []
    return to_one_line("; ".join(_iter_messages(parts)) or response.reason_phrase, 300).rstrip(".")


def _iter_messages(body: object) -> Iterator[str]:
    """Yield the texts in an error, which each forge nests in its own way."""
    match body:
        case {"message": message}:
            yield from _iter_messages(message)
        case {"field": field, "code": code}:
            yield f"{field} is {code}"
        case dict():
            yield from (
                f"{key} {word}" for key, item in body.items() for word in _iter_messages(item)
            )
        case list():
            yield from (word for item in body for word in _iter_messages(item))
        case str() if body:
            yield body
