"""Reading an issue. Whoever wrote it has no authority here, so its text is only quoted."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path

from purrallel.credentials.providers import list_shell_secrets
from purrallel.forges.api import ForgeError, SuppressStatus
from purrallel.forges.forge import Forge
from purrallel.forges.hosts import connect, find_token, resolve_default_host, resolve_host
from purrallel.git.git import Git
from purrallel.models.errors import BadInput, Unavailable
from purrallel.models.goals.forge import COMMENT_MARKER, Comment, IssueLink, Repository
from purrallel.models.goals.resolved_spec import MAX_ISSUE_LENGTH, ResolvedSpec
from purrallel.models.remotes import Location
from purrallel.support.redaction import redact
from purrallel.support.text import Notify, escape_unprintable, to_one_line, truncate
from purrallel.support.units import format_duration

MAX_ISSUE_COUNT, _MAX_COMMENTS, _MAX_WAIT_SECONDS = 20, 300, 60

_PATH = r"(?P<path>\w[\w.-]*(?:/\.?\w[\w.-]*)+?)"
_NUMBER = r"(?:(?:/-)?/(?:issues|work_items)/|#)(?P<number>\d{1,10})/?(?:[?#].*)?"
_HOST = r"(?P<host>https?://[\w.:\[\]-]+/|[\w-]+[.:][\w.:-]+/(?=[^/#]+/[^/#]+[/#]))?"
_ADDRESS = re.compile(_HOST + _PATH + _NUMBER, re.ASCII | re.IGNORECASE)
# A forge's page does not show these, so the person who chose the issue has not read them.
_INVISIBLE = re.compile("[\u200b\u2060\ufeff\U000e0000-\U000e01ef]")
_HTML_COMMENT = re.compile(r"(?s)(?P<code>```.*?(```|\Z)|`[^`\n]*`)|<!--.*?(-->|\Z)")


@dataclass(frozen=True)
class QuotedIssue:
    repository: Repository
    number: int
    title: str
    text: str

    @property
    def name(self) -> str:
        return f"{self.repository.repository}#{self.number}"

    def build_objective(self, request: str | None) -> str:
        """Return the goal's objective, with no mention or link that a forge would act on."""
        title = re.sub(r"[#@]|!(?=\d)|://|(?i:\bGH-)", " ", self.title)
        parts = [
            f"Issue {self.number}: {to_one_line(title, 200)}",
            f"Do what {self.name} describes.",
        ]
        return "\n\n".join([*parts, request] if request else parts)

    def apply_to(
        self,
        spec: ResolvedSpec,
        secrets: list[str],
        request: str | None = None,
        *,
        comment: bool = False,
    ) -> ResolvedSpec:
        """Return `spec` for this issue. With `comment`, the outcome is posted on the issue."""
        texts = {"objective": self.build_objective(request), "issue": self.text}
        link = IssueLink(repository=self.repository, number=self.number, gets_comment=comment)
        redacted = {name: redact(text, secrets) for name, text in texts.items()}
        return spec.model_copy(update=redacted | {"closes": link})


def read_issues(addresses: Sequence[str], notify: Notify, repo: Path = Path()) -> list[QuotedIssue]:
    """Fetch the issues. An address with no host is taken to be on the same forge as `repo`."""
    if len(addresses) > MAX_ISSUE_COUNT:
        raise BadInput(f"There are {len(addresses):,} issues, and the limit is {MAX_ISSUE_COUNT}.")
    issues = []
    for repository, number in dict.fromkeys(_parse(address, repo) for address in addresses):
        with connect(repository, find_token(repository), _wait) as forge:
            issues.append(quote_issue(forge, repository, number, notify))
    return issues


def _parse(address: str, repo: Path) -> tuple[Repository, int]:
    if match := _ADDRESS.fullmatch(address[:2000].strip().strip("<>")):
        if site := match["host"]:
            at = Location.parse(f"{'' if '://' in site else 'https://'}{site}{match['path']}")
            host = resolve_host(at, to_one_line(at.host, 100))
        else:
            at = Location("", None, match["path"], is_http=False)
            git = Git(repo.expanduser())
            origin_url = git.try_run("config", "remote.origin.url") or ""
            host = resolve_default_host(
                [origin_url, git.try_run("remote", "get-url", "origin") or origin_url]
            )
        if path := host.extract_path(at) if site else at.path:
            return host.get_repository(path.lower()), int(match["number"])
    raise BadInput(
        f"{to_one_line(address, 100)} is not an issue's address. "
        "Write it like https://github.com/OWNER/NAME/issues/12, or OWNER/NAME#12."
    )


def quote_issue(forge: Forge, repository: Repository, number: int, notify: Notify) -> QuotedIssue:
    """Return an issue's text, with the comments of its author and of the repository's insiders."""
    name = f"{repository.repository}#{number}"

    @cache
    def can_write(login: str) -> bool:
        with SuppressStatus((401, 403)):  # With no token, a forge may not say.
            return forge.can_write(login)
        return False

    def is_trusted(comment: Comment) -> bool:
        if comment.author == issue.author:
            return True
        return can_write(comment.author) if comment.by_insider is None else comment.by_insider

    try:
        issue = forge.get_issue(number)
        comments = (
            list(islice(forge.iter_comments(number), _MAX_COMMENTS)) if issue.comments else []
        )
    except ForgeError as error:
        if error.status in (404, 410):
            raise BadInput(f"The issue {name} cannot be read. {error}") from None
        raise
    if issue.is_pull:
        raise BadInput(f"{name} is a pull request. Name an issue, or give an objective.")

    human = [item for item in comments if not item.body.startswith(COMMENT_MARKER)]
    quoted = [
        f"{to_one_line(e.author, 60)} commented:\n{extract_visible_text(e.body)}"
        for e in human
        if is_trusted(e)
    ]
    parts = [extract_visible_text(issue.title), extract_visible_text(issue.body), *quoted]
    text = redact("\n\n".join(filter(None, parts)), list_shell_secrets())
    if not issue.is_open:
        notify(f"{name} is closed already.")
    if omitted := len(human) - len(quoted) + max(issue.comments - _MAX_COMMENTS, 0):
        notify(f"Of the comments on {name}, {omitted:,} by outsiders or past a limit are left out.")
    if len(text) > MAX_ISSUE_LENGTH:
        notify(f"{name} is cut at the limit of {MAX_ISSUE_LENGTH:,} characters.")
    return QuotedIssue(repository, number, redact(parts[0]), truncate(text, MAX_ISSUE_LENGTH))


def extract_visible_text(text: str) -> str:
    """Return what a reader sees of some Markdown on a forge's page."""
    visible = _HTML_COMMENT.sub(lambda match: match["code"] or "", _INVISIBLE.sub("", text))
    return escape_unprintable(visible).strip()


def _wait(seconds: float) -> None:
    if seconds > _MAX_WAIT_SECONDS:
        raise Unavailable(
            f"The forge's rate limit is used up for {format_duration(seconds)}. Try again then. "
            "With a token, the limit is higher."
        )
    time.sleep(seconds)
