"""The routes that Gitea has taken over from GitHub, and that work the same on both."""

from collections.abc import Iterator

from purrallel.forges.api import Api, Json
from purrallel.models.goals.forge import (
    STATUS_NAME,
    Comment,
    FailingCheck,
    Issue,
    Lineage,
    Pull,
    PullState,
    Repository,
)
from purrallel.models.ids import Commit

_MEMBER_ASSOCIATIONS = ("OWNER", "MEMBER", "COLLABORATOR")


class GitHubLike:
    def __init__(self, api: Api, repository: Repository) -> None:
        self._api, self._repository = api, repository
        self._route = f"/repos/{repository.repository}"

    def get_lineage(self) -> Lineage:
        body = self._api.get(self._route)
        parent = body.get("parent")
        return Lineage(path=body["full_name"], parent=parent and parent["full_name"])

    def get_account(self) -> str:
        return str(self._api.get("/user")["login"])

    def get_issue(self, number: int) -> Issue:
        return _parse_issue(number, self._api.get(f"{self._route}/issues/{number}"))

    def _list_labelled(self, label: str, **extra: str) -> list[Issue]:
        # Gitea ignores a label that it does not know, and lists every issue.
        items = self._api.paginate(f"{self._route}/issues", state="open", labels=label, **extra)
        labelled = (e for e in items if any(matches_label(had, label) for had in e["labels"] or ()))
        issues = {item["number"]: _parse_issue(item["number"], item) for item in labelled}
        return [issue for _, issue in sorted(issues.items()) if not issue.is_pull]

    def iter_comments(self, issue: int) -> Iterator[Comment]:
        return map(parse_comment, self._api.paginate(f"{self._route}/issues/{issue}/comments"))

    def get_pull(self, number: int) -> Pull:
        return parse_pull(self._api.get(f"{self._route}/pulls/{number}"))

    def read_log(self, check: FailingCheck) -> str:
        return self._api.read_log(check)

    def list_statuses(self, commit: Commit) -> list[str]:
        items = self._api.paginate(f"{self._route}/commits/{commit}/statuses")
        return [item["description"] or "" for item in items if item["context"] == STATUS_NAME]

    def _list_failing_statuses(self, commit: Commit, state: str) -> list[FailingCheck]:
        """`state` is the field that says how a status stands."""
        latest = self._api.paginate(f"{self._route}/commits/{commit}/status", "statuses")
        return [
            FailingCheck(
                id=f"status-{item['id']}",
                name=item["context"],
                summary=item.get("description") or "",
                url=item.get("target_url") or "",
            )
            for item in latest
            if item[state] in ("failure", "error") and item["context"] != STATUS_NAME
        ]

    def _format_head(self, branch: str) -> str:
        fork = self._repository.fork
        return f"{fork.partition('/')[0]}:{branch}" if fork else branch

    def edit_pull(self, number: int, body: str) -> None:
        self._api.write("PATCH", f"{self._route}/pulls/{number}", body=body)

    def set_status(self, commit: Commit, description: str) -> None:
        fields = {"state": "success", "context": STATUS_NAME, "description": description}
        self._api.write("POST", f"{self._route}/statuses/{commit}", **fields)

    def add_comment(self, issue: int, body: str) -> None:
        self._api.write("POST", f"{self._route}/issues/{issue}/comments", body=body)

    def edit_comment(self, issue: int, comment: int, body: str) -> None:
        self._api.write("PATCH", f"{self._route}/issues/comments/{comment}", body=body)


def get_login(user: Json | None) -> str:
    return str(user["login"]) if user else "ghost"


def matches_label(label: Json | None, name: str) -> bool:
    return label is not None and label["name"].casefold() == name.casefold()


def parse_comment(payload: Json, **extra: object) -> Comment:
    association = payload.get("author_association")
    fields = {
        "id": payload["id"],
        "author": get_login(payload.get("user")),
        "body": payload.get("body") or "",
        "at": payload.get("submitted_at") or payload["created_at"],
        "path": payload.get("path"),
        "hunk": payload.get("diff_hunk") or "",
        "by_insider": association and association in _MEMBER_ASSOCIATIONS,
    }
    return Comment.model_validate(fields | extra)


def parse_pull(payload: Json) -> Pull:
    state = PullState.OPEN if payload["state"] == "open" else PullState.CLOSED
    mergeable = payload.get("mergeable") if state is PullState.OPEN else None
    return Pull(
        number=payload["number"],
        url=payload["html_url"],
        state=PullState.MERGED if payload.get("merged_at") else state,
        branch=payload["head"]["ref"],
        head=payload["head"].get("sha") or None,
        target=payload["base"]["ref"],
        body=payload.get("body") or "",
        conflicts=None if mergeable is None else not mergeable,
    )


def _parse_issue(number: int, payload: Json) -> Issue:
    return Issue(
        number=number,
        title=payload["title"],
        body=payload.get("body") or "",
        author=get_login(payload.get("user")),
        is_open=payload.get("state") != "closed",
        is_pull=payload.get("pull_request") is not None,
        comments=payload.get("comments", 0),
    )
