"""Gitea, and Forgejo."""

import re
from urllib.parse import quote

from purrallel.forges.api import (
    SUPPRESS_NO_ACCESS,
    SUPPRESS_NOT_FOUND,
    ForgeError,
    ForgeProfile,
    Json,
    SuppressStatus,
    quote_name,
)
from purrallel.forges.github_like import (
    GitHubLike,
    get_login,
    matches_label,
    parse_comment,
    parse_pull,
)
from purrallel.models.goals.forge import Comment, CommentKind, FailingCheck, Issue, Pull
from purrallel.models.ids import Commit

PROFILE = ForgeProfile(
    name="Gitea",
    token_variable="GITEA_TOKEN",
    url_variable="GITEA_URL",
    headers={"Accept": "application/json"},
    page_size=("limit", 50),
    links_pages=False,
)
_REVIEWS = {
    "COMMENT": CommentKind.REVIEW,
    "APPROVED": CommentKind.APPROVAL,
    "REQUEST_CHANGES": CommentKind.CHANGES_REQUESTED,
}
_JOB_PAGE = re.compile(r"/actions/runs/\d+/jobs/\d+$")
_WRITE_PERMISSIONS = ("write", "admin", "owner")


class Gitea(GitHubLike):
    def can_write(self, login: str) -> bool:
        try:
            body = self._api.get(f"{self._route}/collaborators/{quote_name(login)}/permission")
        except ForgeError as error:
            if error.status not in (403, 404):
                raise
            return error.status == 403 and self._is_writer(login)
        return body["permission"] in _WRITE_PERMISSIONS

    def _is_writer(self, login: str) -> bool:
        """Find out without the rights of an administrator, who alone may ask directly.

        Those who can be assigned an issue are the writers, and the members of teams that only read.
        """
        if login not in map(get_login, self._api.paginate(f"{self._route}/assignees")):
            return False
        teams = []
        with SuppressStatus((405,)):  # Only an organisation's repository has teams.
            teams = list(self._api.paginate(f"{self._route}/teams"))
        write_teams = [team for team in teams if _can_push(team)]
        return write_teams == teams or any(
            self._is_team_member(team, login) for team in write_teams
        )

    def _is_team_member(self, team: Json, login: str) -> bool:
        with SUPPRESS_NO_ACCESS:
            return login in map(get_login, self._api.paginate(f"/teams/{team['id']}/members"))
        return False

    def list_labelled_issues(self, label: str) -> list[Issue]:
        return self._list_labelled(label, type="issues")

    def find_labeller(self, issue: int, label: str) -> str | None:
        events = self._api.paginate(f"{self._route}/issues/{issue}/timeline")
        changes = (e for e in events if e["type"] == "label" and matches_label(e["label"], label))
        added = [event for event in changes if event["body"] == "1"]  # A removal has no body.
        return get_login(added[-1]["user"]) if added else None

    def find_pull(self, branch: str, target: str) -> Pull | None:
        fork = self._repository.fork
        head = quote(f"{fork}:{branch}" if fork else branch, safe="/:")
        with SUPPRESS_NOT_FOUND:
            return parse_pull(self._api.get(f"{self._route}/pulls/{quote_name(target)}/{head}"))
        return None

    def list_feedback(self, pull: int) -> list[Comment]:
        route, comments = f"{self._route}/pulls/{pull}/reviews", list(self.iter_comments(pull))
        for review in self._api.paginate(route):
            if review["state"] not in _REVIEWS or review["dismissed"]:
                continue
            comments.append(parse_comment(review, kind=_REVIEWS[review["state"]]))
            lines = self._api.paginate(f"{route}/{review['id']}/comments")
            comments += [
                parse_comment(
                    e, kind=CommentKind.LINE, line=e["position"] or e["original_position"]
                )
                for e in (lines if review["comments_count"] else ())
                if not e["resolver"]
            ]
        return sorted(comments, key=lambda comment: comment.at)

    def list_failing_checks(self, commit: Commit) -> list[FailingCheck]:
        checks = self._list_failing_statuses(commit, "status")
        pages = [_JOB_PAGE.search(check.url) for check in checks]
        logs = self._get_log_routes(commit) if any(pages) else {}
        # Only a repository's owner may list its runs. Others can use a public job's own link.
        web = f"{self._repository.web}/{self._repository.repository}"
        routes = (page and logs.get(page[0], f"{web}{page[0]}/logs") for page in pages)
        return [e.model_copy(update={"log_route": r}) for e, r in zip(checks, routes, strict=True)]

    def _get_log_routes(self, commit: Commit) -> dict[str, str]:
        """Return the routes of the logs of Gitea Actions' jobs, by the pages of those jobs."""
        route, logs = f"{self._route}/actions", {}
        with SUPPRESS_NO_ACCESS:
            for run in self._api.paginate(f"{route}/runs", "workflow_runs", head_sha=commit):
                for job in self._api.paginate(f"{route}/runs/{run['id']}/jobs", "jobs"):
                    if page := _JOB_PAGE.search(job["html_url"]):
                        logs[page[0]] = f"{route}/jobs/{job['id']}/logs"
        return logs

    def open_pull(self, branch: str, target: str, title: str, body: str, *, draft: bool) -> Pull:
        title = f"WIP: {title}" if draft else title
        fields = {"head": self._format_head(branch), "base": target, "title": title, "body": body}
        return parse_pull(self._api.write("POST", f"{self._route}/pulls", **fields))


def _can_push(team: Json) -> bool:
    return (team["units_map"] or {}).get("repo.code", team["permission"]) in _WRITE_PERMISSIONS
