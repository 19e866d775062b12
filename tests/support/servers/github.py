"""GitHub's REST API on loopback, as its documentation describes it."""

import time
from dataclasses import dataclass, field

from tests.support.servers.forges import NOT_FOUND, TIMESTAMP, ScriptedForge, route

TOKEN = "ghp_" + "t" * 36
_ANY, _NAMED = "/repos/[^/]+/[^/]+", "/repos/([^/]+/[^/]+)"


def build_post(login, body, **overrides):
    """An issue, a comment or a review."""
    return {"id": 1, "user": {"login": login}, "body": body, "created_at": TIMESTAMP, **overrides}


@dataclass
class GitHub(ScriptedForge):
    token: str = TOKEN
    login: str | None = "bot"
    """The token's account. That of a job in GitHub Actions has none."""
    reviews: dict = field(default_factory=dict)
    line_comments: dict = field(default_factory=dict)
    check_runs: dict = field(default_factory=dict)
    may_set_statuses: bool = True

    @property
    def variables(self):
        return {"GH_TOKEN": TOKEN, "GITHUB_API_URL": self.url}

    def add_pull(self, branch, base, owner="acme", repository="acme/bills", **overrides):
        number = 100 + len(self.pulls)
        links = {"number": number, "html_url": f"{self.url}/{repository}/pull/{number}"}
        sides = {"head": {"ref": branch, "label": f"{owner}:{branch}"}, "base": {"ref": base}}
        self.pulls.append(links | sides | {"state": "open", "merged_at": None} | overrides)
        return self.pulls[-1]

    def limited(self, kind):
        if kind == "secondary":
            self.rate_limited_until = time.time() + 1
            return (
                429,
                {"message": "You have exceeded a secondary rate limit"},
                {"retry_after": "1"},
            )
        self.rate_limited_until = int(time.time()) + 2
        limits = {"x_ratelimit_remaining": "0", "x_ratelimit_reset": str(self.rate_limited_until)}
        return 403, {"message": "API rate limit exceeded"}, limits

    @route("GET", "/user")
    def _get_user(self, _params):
        refusal = 403, {"message": "Resource not accessible by integration"}
        return (200, {"login": self.login}) if self.login else refusal

    @route("GET", _NAMED)
    def _get_repository(self, _params, name):
        parent = {"parent": {"full_name": self.parents[name]}} if name in self.parents else {}
        return 200, {"full_name": name, "fork": bool(parent), **parent}

    @route("GET", f"{_ANY}/collaborators/([^/]+)/permission")
    def _get_permission(self, _params, login):
        role = self.roles.get(login)
        coarse = {"maintain": "write", "triage": "read"}.get(role, role)
        return (200, {"permission": coarse, "role_name": role}) if role else NOT_FOUND

    @route("GET", f"{_ANY}/issues")
    def _list_issues(self, params):
        return 200, [
            issue | {"number": number}
            for number, issue in reversed(self.issues.items())
            if issue.get("state", "open") == params["state"]
            and params["labels"] in (label["name"] for label in issue.get("labels", []))
        ]

    @route("GET", rf"{_ANY}/issues/(\d+)")
    def _get_issue(self, _params, number):
        return (200, self.issues[number]) if number in self.issues else NOT_FOUND

    @route("GET", rf"{_ANY}/issues/(\d+)/(comments|events)")
    def _list_issue_items(self, _params, number, kind):
        return 200, getattr(self, kind).get(number, [])

    @route("POST", rf"{_ANY}/issues/(\d+)/comments")
    def _create_comment(self, params, number):
        comment = build_post(
            self.login or "github-actions[bot]", params["body"], id=self.get_next_comment_id()
        )
        self.comments.setdefault(number, []).append(comment)
        return 201, comment

    @route("PATCH", rf"{_ANY}/issues/comments/(\d+)")
    def _update_comment(self, params, name):
        (comment,) = (e for listed in self.comments.values() for e in listed if e["id"] == name)
        comment["body"] = params["body"]
        return 200, comment

    @route("GET", f"{_ANY}/pulls")
    def _list_pulls(self, params):
        pulls = [
            e for e in reversed(self.pulls) if params.get("state", "open") in ("all", e["state"])
        ]
        return 200, [pull for pull in pulls if params.get("head") in (None, pull["head"]["label"])]

    @route("GET", rf"{_ANY}/pulls/(\d+)")
    def _get_pull(self, _params, number):
        pull = self.pulls[number - 100]
        return 200, pull | {
            "head": pull["head"] | {"sha": self.bare and self.tip(pull["head"]["ref"])}
        }

    @route("PATCH", rf"{_ANY}/pulls/(\d+)")
    def _update_pull(self, params, number):
        self.pulls[number - 100] |= params
        return 200, self.pulls[number - 100]

    @route("GET", rf"{_ANY}/pulls/(\d+)/(reviews|comments)")
    def _list_pull_items(self, _params, number, kind):
        return 200, (self.reviews if kind == "reviews" else self.line_comments).get(number, [])

    @route("POST", f"{_NAMED}/pulls")
    def _create_pull(self, params, name):
        owner, _, branch = params["head"].rpartition(":")
        owner, base = owner or name.partition("/")[0], params["base"]
        # The repository behind this server is the fork, if there is one.
        owners = [fork.partition("/")[0] for fork in self.parents] or [owner]
        sides = {"head": owner in owners and self.tip(branch), "base": self.tip(base)}
        same = (f"{owner}:{branch}", base, "open")
        if missing := [side for side, exists in sides.items() if not exists]:
            errors = [{"resource": "PullRequest", "field": missing[0], "code": "invalid"}]
        elif any((e["head"]["label"], e["base"]["ref"], e["state"]) == same for e in self.pulls):
            errors = [{"code": "custom", "message": "A pull request already exists"}]
        else:
            fields = {key: params[key] for key in ("title", "body", "draft")}
            return 201, self.add_pull(branch, base, owner, name, **fields)
        return 422, {"message": "Validation Failed", "errors": errors}

    @route("POST", rf"{_ANY}/statuses/(\w+)")
    def _set_status(self, params, commit):
        if not self.may_set_statuses:
            return 403, {"message": "Resource not accessible by personal access token"}
        if len(params["description"]) > 140:
            return 422, {"message": "Validation Failed"}
        listed = self.statuses.setdefault(commit, [])
        listed.append(params | {"id": len(listed) + 1})
        return 201, listed[-1]

    @route("GET", rf"{_ANY}/commits/(\w+)/statuses")
    def _list_statuses(self, _params, commit):
        return 200, self.statuses.get(commit, [])[::-1]

    @route("GET", rf"{_ANY}/commits/(\w+)/status")
    def _get_combined_status(self, _params, commit):
        return 200, (
            "statuses",
            [*{e["context"]: e for e in self.statuses.get(commit, [])}.values()],
        )

    @route("GET", rf"{_ANY}/commits/(\w+)/check-runs")
    def _list_check_runs(self, _params, commit):
        return 200, ("check_runs", self.check_runs.get(commit, []))

    @route("GET", rf"{_ANY}/actions/jobs/(\d+)/logs")
    def _get_log(self, _params, job):
        """A log is on another host, and `logs` has its address."""
        return (302, self.logs[job]) if job in self.logs else (410, {"message": "Gone"})


def serve_github(bare=None):
    return GitHub(bare).serving()
