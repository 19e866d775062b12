"""GitLab's REST API on loopback, as its documentation describes it."""

import time
import zlib
from dataclasses import dataclass

from tests.support.servers.forges import TIMESTAMP, ScriptedForge, route

TOKEN = "glpat-" + "t" * 20
_ANY, _NAMED = "/api/v4/projects/[^/]+", "/api/v4/projects/([^/]+)"
_NOT_FOUND = 404, {"message": "404 Not found"}


def build_note(login, body, **overrides):
    fields = {"id": 1, "author": {"username": login}, "body": body, "system": False}
    return fields | {"created_at": TIMESTAMP} | overrides


def get_id(name):
    """The id of a project or of a user."""
    return zlib.crc32(name.encode())


@dataclass
class GitLab(ScriptedForge):
    """Its `comments` are kept under ("issues", NUMBER) and ("merge_requests", NUMBER)."""

    token: str = TOKEN

    @property
    def variables(self):
        return {"GITLAB_TOKEN": TOKEN, "GITLAB_URL": self.url}

    def add_issue(self, number, title, body="", **overrides):
        fields = {"iid": number, "title": title, "description": body, "state": "opened"}
        self.issues[number] = (
            fields | {"author": {"username": "reporter"}, "labels": []} | overrides
        )

    def add_pull(self, source, **fields):
        number = len(self.pulls) + 1
        links = {"iid": number, "web_url": f"{self.url}/project/-/merge_requests/{number}"}
        self.pulls.append(links | {"state": "opened", "source_project_id": get_id(source)} | fields)
        return self.pulls[-1]

    def limited(self, _kind):
        self.rate_limited_until = time.time() + 1
        return 429, b"Retry later\n", {"retry_after": "1", "ratelimit_remaining": "0"}

    @route("GET", "/api/v4/user")
    def _get_user(self, _params):
        return 200, {"username": "bot"}

    @route("GET", "/api/v4/users")
    def _list_users(self, params):
        return 200, [{"id": get_id(params["username"]), "username": params["username"]}]

    @route("GET", _NAMED)
    def _get_project(self, _params, name):
        project = {"id": get_id(name), "path_with_namespace": name}
        if name in self.parents:
            project["forked_from_project"] = self._get_project({}, self.parents[name])[1]
        return 200, project

    @route("GET", rf"{_ANY}/members/all/(\d+)")
    def _get_member(self, _params, user):
        levels = {get_id(login): level for login, level in self.roles.items()}
        return (200, {"access_level": levels[user]}) if user in levels else _NOT_FOUND

    @route("GET", f"{_ANY}/issues")
    def _list_issues(self, params):
        listed = (
            issue for issue in reversed(self.issues.values()) if issue["state"] == params["state"]
        )
        return 200, [issue for issue in listed if params["labels"] in issue["labels"]]

    @route("GET", rf"{_ANY}/issues/(\d+)")
    def _get_issue(self, _params, number):
        people = [e for e in self.comments.get(("issues", number), []) if not e["system"]]
        counted = {"user_notes_count": len(people)}
        return (200, self.issues[number] | counted) if number in self.issues else _NOT_FOUND

    @route("GET", rf"{_ANY}/issues/(\d+)/resource_label_events")
    def _list_label_events(self, _params, number):
        return 200, self.events.get(number, [])

    @route("GET", rf"{_ANY}/(issues|merge_requests)/(\d+)/notes")
    def _list_notes(self, params, *key):
        return 200, self.comments.get(key, [])[:: 1 if params.get("sort") == "asc" else -1]

    @route("POST", rf"{_ANY}/(issues)/(\d+)/notes")
    def _add_note(self, params, *key):
        added = build_note("bot", params["body"].strip(), id=self.get_next_comment_id())
        self.comments.setdefault(key, []).append(added)
        return 201, added

    @route("PUT", rf"{_ANY}/issues/(\d+)/notes/(\d+)")
    def _update_note(self, params, number, name):
        (existing,) = (
            comment for comment in self.comments["issues", number] if comment["id"] == name
        )
        existing["body"] = params["body"].strip()
        return 200, existing

    @route("GET", f"{_ANY}/merge_requests")
    def _list_pulls(self, params):
        sides = {key: params[key] for key in ("source_branch", "target_branch")}
        return 200, [pull for pull in reversed(self.pulls) if sides.items() <= pull.items()]

    @route("GET", rf"{_ANY}/merge_requests/(\d+)")
    def _get_pull(self, _params, number):
        pull = self.pulls[number - 1]
        return 200, pull | {"sha": self.bare and self.tip(pull["source_branch"])}

    @route("PUT", rf"{_ANY}/merge_requests/(\d+)")
    def _update_pull(self, params, number):
        self.pulls[number - 1] |= params
        return 200, self.pulls[number - 1]

    @route("POST", f"{_NAMED}/merge_requests")
    def _create_pull(self, params, source):
        if not self.tip(params["source_branch"]):
            return 400, {"message": {"source_branch": ["does not exist"]}}
        same = {"source_branch": params["source_branch"], "source_project_id": get_id(source)}
        if any(same.items() <= pull.items() and pull["state"] == "opened" for pull in self.pulls):
            return 409, {"message": ["Another open merge request already exists"]}
        return 201, self.add_pull(source, **params, draft=params["title"].startswith("Draft:"))

    @route("POST", rf"{_ANY}/statuses/(\w+)")
    def _set_status(self, params, commit):
        listed = self.statuses.setdefault(commit, [])
        listed.append(params | {"id": len(listed) + 1, "status": params["state"]})
        return 201, listed[-1]

    @route("GET", rf"{_ANY}/repository/commits/(\w+)/statuses")
    def _list_statuses(self, _params, commit):
        return 200, self.statuses.get(commit, [])

    @route("GET", rf"{_ANY}/jobs/(\d+)/trace")
    def _get_log(self, _params, job):
        return (200, self.logs[job]) if job in self.logs else _NOT_FOUND


def serve_gitlab(bare=None):
    return GitLab(bare).serving()
