"""What Purrallel asks of a forge, about one repository. Any method may raise `ForgeError`."""

from collections.abc import Iterator
from typing import Protocol

from purrallel.models.goals.forge import Comment, FailingCheck, Issue, Lineage, Pull
from purrallel.models.ids import Commit


class Forge(Protocol):
    def get_lineage(self) -> Lineage: ...

    def get_account(self) -> str:
        """Return the login of the token's own account."""

    def can_write(self, login: str) -> bool:
        """Whether this account may push to the repository."""

    def get_issue(self, number: int) -> Issue: ...

    def list_labelled_issues(self, label: str) -> list[Issue]:
        """Return the open issues that have this label, oldest first, and no pull requests."""

    def find_labeller(self, issue: int, label: str) -> str | None:
        """Return who last put this label on the issue, or None if the forge does not say."""

    def iter_comments(self, issue: int) -> Iterator[Comment]:
        """Yield what people have written on an issue, oldest first."""

    def get_pull(self, number: int) -> Pull: ...

    def find_pull(self, branch: str, target: str) -> Pull | None:
        """Return a pull request from `branch` for `target`, whether it is open or not."""

    def list_feedback(self, pull: int) -> list[Comment]:
        """Return a pull request's comments, line comments and reviews, oldest first.

        What is pending or dismissed is left out, and so is what the forge says is resolved.
        """

    def list_failing_checks(self, commit: Commit) -> list[FailingCheck]:
        """Return the checks whose latest run on this commit has failed."""

    def read_log(self, check: FailingCheck) -> str:
        """Return a check's summary, and the end of its log if the forge has that."""

    def list_statuses(self, commit: Commit) -> list[str]:
        """Return the descriptions of Purrallel's own statuses on a commit."""

    # These write to the forge, so only the promoter calls them, for an effect in the ledger.

    def open_pull(
        self, branch: str, target: str, title: str, body: str, *, draft: bool
    ) -> Pull: ...

    def edit_pull(self, number: int, body: str) -> None: ...

    def set_status(self, commit: Commit, description: str) -> None:
        """Give a commit Purrallel's status, as passed."""

    def add_comment(self, issue: int, body: str) -> None: ...

    def edit_comment(self, issue: int, comment: int, body: str) -> None: ...
