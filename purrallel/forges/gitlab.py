"""GitLab, where a pull request is called a merge request, and a comment a note."""

from collections.abc import Iterator

from purrallel.forges.api import SUPPRESS_NOT_FOUND, Api, ForgeProfile, Json, quote_name
from purrallel.models.goals.forge import (
    STATUS_NAME,
    Comment,
    CommentKind,
    FailingCheck,
    Issue,
    Lineage,
    Pull,
    PullState,
    Repository,
)
from purrallel.models.ids import Commit

PROFILE = ForgeProfile(
    name="GitLab",
    token_variable="GITLAB_TOKEN",
    url_variable="GITLAB_URL",
    headers={"Accept": "application/json"},
    page_size=("per_page", 100),
)
_DEVELOPER = 30
"""The lowest level of access that may push."""
_STATES = {"merged": PullState.MERGED, "closed": PullState.CLOSED}
_VERDICTS = {
    "approved this merge request": CommentKind.APPROVAL,
    "requested changes": CommentKind.CHANGES_REQUESTED,
}
"""The notes in which GitLab itself records a review."""


class GitLab:
    def __init__(self, api: Api, repository: Repository) -> None:
        self._api = api
        self._route = f"/projects/{quote_name(repository.repository)}"
        self._source = f"/projects/{quote_name(repository.fork or repository.repository)}"
        """The project that has the branches, and so their pipelines."""

    def get_lineage(self) -> Lineage:
        project = self._api.get(self._route)
        parent = project.get("forked_from_project")
        path = "path_with_namespace"
        return Lineage(path=project[path], parent=parent and parent[path])

    def get_account(self) -> str:
        return str(self._api.get("/user")["username"])

    def can_write(self, login: str) -> bool:
        for user in self._api.paginate("/users", username=login):
            with SUPPRESS_NOT_FOUND:
                member = self._api.get(f"{self._route}/members/all/{user['id']}")
                return bool(member["access_level"] >= _DEVELOPER)
        return False

    def get_issue(self, number: int) -> Issue:
        return _parse_issue(self._api.get(f"{self._route}/issues/{number}"))

    def list_labelled_issues(self, label: str) -> list[Issue]:
        # The names `None` and `Any` are filters of GitLab's own, so each issue is checked too.
        items = self._api.paginate(f"{self._route}/issues", state="opened", labels=label)
        issues = {item["iid"]: _parse_issue(item) for item in items if label in item["labels"]}
        return [issue for _, issue in sorted(issues.items())]

    def find_labeller(self, issue: int, label: str) -> str | None:
        events = self._api.paginate(f"{self._route}/issues/{issue}/resource_label_events")
        added = [
            e for e in events if e["action"] == "add" and (e["label"] or {}).get("name") == label
        ]
        return _get_login(max(added, key=lambda item: item["id"])["user"]) if added else None

    def iter_comments(self, issue: int) -> Iterator[Comment]:
        # An internal note is for members only, and what an agent reads may end up in public.
        notes = self._iter_notes(f"issues/{issue}")
        return (
            _parse_comment(note) for note in notes if not (note["system"] or note.get("internal"))
        )

    def get_pull(self, number: int) -> Pull:
        return _parse_pull(self._api.get(f"{self._route}/merge_requests/{number}"))

    def find_pull(self, branch: str, target: str) -> Pull | None:
        sides = {"source_branch": branch, "target_branch": target}
        for item in self._api.paginate(f"{self._route}/merge_requests", state="all", **sides):
            if item["source_project_id"] == self._api.get(self._source)["id"]:
                return _parse_pull(item)
        return None

    def list_feedback(self, pull: int) -> list[Comment]:
        comments = []
        for note in self._iter_notes(f"merge_requests/{pull}"):
            if note["system"] and note["body"] in _VERDICTS:
                comments.append(_parse_comment(note, kind=_VERDICTS[note["body"]], body=""))
            elif not (note["system"] or note.get("resolved") or note.get("internal")):
                comments.append(_parse_comment(note))
        return comments

    def _iter_notes(self, resource: str) -> Iterator[Json]:
        return self._api.paginate(
            f"{self._route}/{resource}/notes", order_by="created_at", sort="asc"
        )

    def list_failing_checks(self, commit: Commit) -> list[FailingCheck]:
        runs = [
            (route, item)
            for route in dict.fromkeys([self._source, self._route])
            for item in self._fetch_statuses(route, commit)
        ]
        latest = {
            item["name"]: (route, item) for route, item in sorted(runs, key=lambda e: e[1]["id"])
        }
        return [
            FailingCheck(
                id=f"job-{item['id']}",
                name=name,
                summary=item.get("description") or "",
                url=item.get("target_url") or "",
                log_route=f"{route}/jobs/{item['id']}/trace",  # A job's status has the job's id.
            )
            for name, (route, item) in latest.items()
            if item["status"] == "failed" and not item.get("allow_failure") and name != STATUS_NAME
        ]

    def read_log(self, check: FailingCheck) -> str:
        return self._api.read_log(check)

    def list_statuses(self, commit: Commit) -> list[str]:
        items = self._fetch_statuses(self._source, commit)
        return [item["description"] or "" for item in items if item["name"] == STATUS_NAME]

    def _fetch_statuses(self, route: str, commit: Commit) -> list[Json]:
        with SUPPRESS_NOT_FOUND:
            return list(self._api.paginate(f"{route}/repository/commits/{commit}/statuses"))
        return []

    def open_pull(self, branch: str, target: str, title: str, body: str, *, draft: bool) -> Pull:
        fields = {"source_branch": branch, "target_branch": target, "description": body}
        opened = self._api.write(
            "POST",
            f"{self._source}/merge_requests",
            title=f"Draft: {title}" if draft else title,
            target_project_id=self._api.get(self._route)["id"],
            **fields,
        )
        return _parse_pull(opened)

    def edit_pull(self, number: int, body: str) -> None:
        self._api.write("PUT", f"{self._route}/merge_requests/{number}", description=body)

    def set_status(self, commit: Commit, description: str) -> None:
        fields = {"state": "success", "name": STATUS_NAME, "description": description}
        self._api.write("POST", f"{self._source}/statuses/{commit}", **fields)

    def add_comment(self, issue: int, body: str) -> None:
        self._api.write("POST", f"{self._route}/issues/{issue}/notes", body=body)

    def edit_comment(self, issue: int, comment: int, body: str) -> None:
        self._api.write("PUT", f"{self._route}/issues/{issue}/notes/{comment}", body=body)


def _get_login(user: Json | None) -> str:
    return str(user["username"]) if user else "ghost"


def _parse_issue(payload: Json) -> Issue:
    return Issue(
        number=payload["iid"],
        title=payload["title"],
        body=payload.get("description") or "",
        author=_get_login(payload.get("author")),
        is_open=payload["state"] == "opened",
        comments=payload.get("user_notes_count", 0),
    )


def _parse_comment(note: Json, **extra: object) -> Comment:
    position = note.get("position") or {}
    fields = {
        "kind": CommentKind.LINE if position else CommentKind.COMMENT,
        "id": note["id"],
        "author": _get_login(note.get("author")),
        "body": note["body"] or "",
        "at": note["created_at"],
        "path": position.get("new_path") or position.get("old_path"),
        "line": position.get("new_line") or position.get("old_line"),
    }
    return Comment.model_validate(fields | extra)


def _parse_pull(payload: Json) -> Pull:
    is_checking = payload.get("detailed_merge_status") in ("unchecked", "checking", "preparing")
    return Pull(
        number=payload["iid"],
        url=payload["web_url"],
        state=_STATES.get(payload["state"], PullState.OPEN),
        branch=payload["source_branch"],
        head=payload.get("sha"),
        target=payload["target_branch"],
        body=payload.get("description") or "",
        conflicts=None if is_checking else payload.get("has_conflicts"),
    )
