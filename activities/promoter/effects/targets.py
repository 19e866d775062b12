"""The repository that a goal is delivered to: the user's checkout, or a cluster's remote."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from purrallel.activities.promoter.effects.effect_request import Result
from purrallel.forges.git_access import build_access_env
from purrallel.git import branches
from purrallel.git.git import Git, GitError
from purrallel.git.mirrors import Mirror
from purrallel.models.errors import Unavailable
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import Commit, GoalId
from purrallel.models.results.effects import ExecutionReport, MoveRef, Push


class Target(Protocol):
    @property
    def git(self) -> Git:
        """A repository on this machine that has the target's objects."""

    def fetch_tip(self, branch: str) -> Commit | None: ...

    def require(self, base: Commit) -> None: ...

    def move(self, swap: MoveRef) -> Result: ...


def get_target(spec: ResolvedSpec, home: Path, secrets: dict[str, str]) -> Target:
    if spec.cluster:
        return _Remote.open(
            spec.repo, home, spec.base.commit, build_access_env(Git(home), spec, secrets)
        )
    git = Git(Path(spec.checkout))
    return _Checkout(git.with_env(**build_access_env(git, spec, secrets)))


@dataclass(frozen=True)
class _Checkout:
    git: Git

    def fetch_tip(self, branch: str) -> Commit | None:
        return self.git.resolve_commit(f"refs/heads/{branch}")

    def require(self, base: Commit) -> None:
        branches.require_base(self.git, base)

    def move(self, swap: MoveRef) -> Result:
        try:
            if swap.old is None:
                branches.create(self.git, swap.branch, swap.new)
            else:
                branches.advance(self.git, swap.branch, swap.old, swap.new)
        except Unavailable as error:
            return Result(ExecutionReport.REFUSED, str(error))
        return Result(ExecutionReport.DONE)


class _Remote(Mirror):
    def move(self, swap: MoveRef) -> Result:
        if swap.old and self.git.contains_commit(
            swap.old, swap.new
        ):  # A push would move the branch back.
            return Result(ExecutionReport.DONE)
        return _push(self.git, self.url, swap.branch, swap.old, swap.new)


def push(git: Git, remote: str, proposal: Push, goal: GoalId) -> Result:
    branch, onto = proposal.branch, proposal.onto
    if onto and not git.contains_commit(proposal.commit, onto):
        return Result(
            ExecutionReport.REFUSED, f"A push would drop commits from {branch}, so none was made."
        )
    result = _push(git, remote, branch, onto, proposal.commit)
    if onto and "(stale info)" in result.output:
        return Result(
            ExecutionReport.REFUSED,
            f"Someone else has pushed to {branch} meanwhile, so nothing was pushed. "
            f"`purrallel retry {goal}` puts this change on top of their commits.",
        )
    return result


def _push(git: Git, remote: str, branch: str, old: Commit | None, new: Commit) -> Result:
    ref = f"refs/heads/{branch}"
    # The ref only moves from `old`, or with no `old` is only created. Nothing else is pushed.
    options = (
        f"--force-with-lease={ref}:{old or ''}",
        "--no-follow-tags",
        "--recurse-submodules=no",
    )
    config_args = () if ":" in remote else ("-c", f"remote.{remote}.mirror=false")
    try:
        if git.try_run("grep", "-qF", "filter=lfs", new, "--", "*.gitattributes") == "":
            git.run("lfs", "push", remote, new)  # Usually done by a hook.
        git.run(*config_args, "push", *options, remote, f"{new}:{ref}")
    except GitError as error:
        return Result(ExecutionReport.FAILED, f"git could not push to {remote}: {error.summary}.")
    return Result(ExecutionReport.DONE)
