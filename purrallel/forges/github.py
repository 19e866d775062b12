"""GitHub, and GitHub Enterprise."""

from purrallel.forges.api import SUPPRESS_NOT_FOUND, ForgeProfile, Json, quote_name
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
    name="GitHub",
    token_variable="GH_TOKEN",
    url_variable="GITHUB_API_URL",
    headers={"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"},
    page_size=("per_page", 100),
)
_REVIEWS = {
    "COMMENTED": CommentKind.REVIEW,
    "APPROVED": CommentKind.APPROVAL,
    "CHANGES_REQUESTED": CommentKind.CHANGES_REQUESTED,
}


class GitHub(GitHubLike):
    def can_write(self, login: str) -> bool:
        with SUPPRESS_NOT_FOUND:  # The role `maintain` is given as `write`, and `triage` as `read`.
            body = self._api.get(f"{self._route}/collaborators/{quote_name(login)}/permission")
            return body["permission"] in ("admin", "write")
        return False

    def list_labelled_issues(self, label: str) -> list[Issue]:
        return self._list_labelled(label)

    def find_labeller(self, issue: int, label: str) -> str | None:
        events = self._api.paginate(f"{self._route}/issues/{issue}/events")
        added = [e for e in events if e["event"] == "labeled" and matches_label(e["label"], label)]
        return get_login(added[-1]["actor"]) if added else None

    def find_pull(self, branch: str, target: str) -> Pull | None:
        owner = (self._repository.fork or self._repository.repository).partition("/")[0]
        listed = self._api.paginate(f"{self._route}/pulls", head=f"{owner}:{branch}", state="all")
        pulls = map(parse_pull, listed)
        return next((e for e in pulls if (e.branch, e.target) == (branch, target)), None)

    def list_feedback(self, pull: int) -> list[Comment]:
        route = f"{self._route}/pulls/{pull}"
        reviews = list(self._api.paginate(f"{route}/reviews"))
        excluded = {review["id"] for review in reviews if review["state"] not in _REVIEWS}
        comments = [
            parse_comment(e, kind=_REVIEWS[e["state"]]) for e in reviews if e["id"] not in excluded
        ]
        comments += [
            parse_comment(e, kind=CommentKind.LINE, line=e.get("line") or e.get("original_line"))
            for e in self._api.paginate(f"{route}/comments")
            if e.get("pull_request_review_id") not in excluded
        ]
        return sorted([*comments, *self.iter_comments(pull)], key=lambda comment: comment.at)

    def list_failing_checks(self, commit: Commit) -> list[FailingCheck]:
        runs = self._api.paginate(f"{self._route}/commits/{commit}/check-runs", "check_runs")
        failed = (run for run in runs if run["conclusion"] in ("failure", "timed_out"))
        return [*map(self._parse_check_run, failed), *self._list_failing_statuses(commit, "state")]

    def _parse_check_run(self, run: Json) -> FailingCheck:
        output = run.get("output") or {}
        is_job = (run.get("app") or {}).get("slug") == "github-actions"  # They share their ids.
        return FailingCheck(
            id=f"run-{run['id']}",
            name=run["name"],
            summary="\n".join(filter(None, map(output.get, ("title", "summary", "text")))),
            url=run.get("html_url") or "",
            log_route=f"{self._route}/actions/jobs/{run['id']}/logs" if is_job else None,
        )

    def open_pull(self, branch: str, target: str, title: str, body: str, *, draft: bool) -> Pull:
        fields = {"head": self._format_head(branch), "base": target, "title": title, "body": body}
        if fork := self._repository.fork:  # One organisation may own both repositories.
            fields["head_repo"] = fork
        return parse_pull(self._api.write("POST", f"{self._route}/pulls", draft=draft, **fields))
