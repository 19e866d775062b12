"""What the scripted GitHub and GitLab share: routes, a token, paging, ETags and rate limits."""

import hashlib
import json
import re
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

from tests.support.servers.model_calls import serve_raw_http

NOT_FOUND = 404, {"message": "Not Found"}
TIMESTAMP = "2026-01-01T10:00:00Z"


def route(method, pattern):
    """Mark a method that answers a route. It gets the query or the body, and the path's groups."""

    def mark(handler):
        handler.route = method, re.compile(pattern)
        return handler

    return mark


@dataclass
class ScriptedForge:
    bare: object = None
    """The path of the repository behind it."""
    url: str = ""
    token: str = ""
    parents: dict = field(default_factory=dict)
    """The forks, each with its parent."""
    roles: dict = field(default_factory=dict)
    pulls: list = field(default_factory=list)
    issues: dict = field(default_factory=dict)
    comments: dict = field(default_factory=dict)
    events: dict = field(default_factory=dict)
    statuses: dict = field(default_factory=dict)
    logs: dict = field(default_factory=dict)
    write_faults: list = field(default_factory=list)
    """Faults for the next writes: a "primary" or "secondary" rate limit, a "lost" response, or
    None."""
    page_size: int = 100
    rate_limited_until: float = 0
    early_request_count: int = 0
    answered: list = field(default_factory=list)
    """The method, path and response status of each request."""

    def answer(self, handler):
        url, method = urlsplit(handler.path), handler.command
        query = dict(parse_qsl(url.query))
        self.early_request_count += time.time() < self.rate_limited_until
        fault = self.write_faults.pop(0) if self.write_faults and method != "GET" else None
        if handler.headers.get_all("Authorization") != [f"Bearer {self.token}"]:
            status, body, headers = 401, {"message": "Bad credentials"}, {}
        elif fault in ("primary", "secondary"):
            status, body, headers = self.limited(fault)
        else:
            params = query if method == "GET" else json.loads(handler.body)
            status, body, headers = *self._dispatch(method, url.path, params), {}
        if fault == "lost":
            status, body = 502, {"message": "Server Error"}
        if status == 302:
            headers = {"Location": body}
        if method == "GET" and status == 200:
            body, headers = self._paginate(url.path, query, body)

        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        if method == "GET" and status == 200:
            headers["ETag"] = f'W/"{hashlib.sha256(data).hexdigest()}"'
            if handler.headers.get("If-None-Match") == headers["ETag"]:
                status, data = 304, b""
        self.answered.append((method, url.path, status))
        handler.reply(status, data, **headers)

    def _dispatch(self, method, path, params):
        for name in dir(type(self)):
            route_method, pattern = getattr(getattr(type(self), name), "route", (None, None))
            if route_method == method and (match := pattern.fullmatch(path)):
                groups = (int(e) if e.isdigit() else unquote(e) for e in match.groups())
                return getattr(self, name)(params, *groups)
        return NOT_FOUND

    def _paginate(self, path, query, body):
        if isinstance(body, tuple):  # A list inside an object, as its field's name and its items.
            page, links = self._paginate(path, query, body[1])
            return {"total_count": len(body[1]), body[0]: page}, links
        if not isinstance(body, list):
            return body, {}
        page, size = int(query.get("page", 1)), min(int(query.get("per_page", 20)), self.page_size)
        next_link = f'<{self.url}{path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        links = {"Link": next_link} if page * size < len(body) else {}
        return body[(page - 1) * size : page * size], links

    def tip(self, branch):
        command = ["git", "-C", self.bare, "rev-parse", "-q", "--verify", f"refs/heads/{branch}"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or None

    def get_next_comment_id(self):
        return 1 + sum(map(len, self.comments.values()))

    @contextmanager
    def serving(self):
        with serve_all_methods(self.answer) as server:
            self.url = server.url
            yield self


@contextmanager
def serve_all_methods(handle):
    with serve_raw_http(handle) as server:
        handler = server.RequestHandlerClass
        handler.do_PATCH = handler.do_PUT = handler.do_POST
        yield server
