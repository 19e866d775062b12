"""Where a goal, its merge or its rollback will be delivered, and the secrets that this takes."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from purrallel.credentials.providers import read_variable, validate_url
from purrallel.forges.git_access import (
    SSH_AGENT_VARIABLE,
    UPSTREAM_REF_PREFIX,
    Remotes,
    find_target_remote,
)
from purrallel.forges.hosts import get_profile, require_token
from purrallel.forges.upstream import resolve_repository
from purrallel.git.checkout import Checkout
from purrallel.git.git import Git
from purrallel.git.mirrors import Mirror
from purrallel.git.prerequisites import find_prerequisites, format_prerequisites
from purrallel.host.home import Home
from purrallel.models.errors import BadInput
from purrallel.models.goals.forge import Repository
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.spec import Criteria, GoalSpec
from purrallel.models.ids import Commit
from purrallel.models.states import DeliveryMode
from purrallel.models.views import GoalView
from purrallel.support.text import Notify, format_suggestion, to_one_line

WEBHOOK_VARIABLE = "PURRALLEL_WEBHOOK"
TargetTip = tuple[Git, str, Commit]
"""A repository, the target branch, and that branch's tip."""


def resolve_destinations(
    spec: GoalSpec, checkout: Checkout, base: Commit, notify: Notify
) -> dict[str, Any]:
    """Return the resolved spec's fields for the delivery target and the webhook."""
    if spec.merge and spec.pr:
        raise BadInput("--merge and --pr are mutually exclusive. Drop --merge or --pr.")
    hook = read_variable(WEBHOOK_VARIABLE)
    host = urlsplit(validate_url(WEBHOOK_VARIABLE, hook)).hostname if hook else None
    forge = resolve_repository(checkout, spec, notify) if spec.pr else None
    fields: dict[str, Any] = {"webhook": host, "github": forge}
    # For a fork, the target is on another remote than the one that is pushed to.
    upstream = forge and find_target_remote(checkout.git, forge, spec.remote)
    remotes = [upstream or spec.remote, spec.remote] if spec.pr or spec.cluster else []
    if spec.merge or spec.pr:
        named = spec.into or _find_branch(checkout, spec.base, remotes)
        fields["into"] = resolve_target_branch(checkout, named, local=not remotes)
        if spec.merge and not remotes and (spec.into or spec.base != "HEAD"):
            _require_prerequisites(checkout, base, fields["into"])
    if remotes:
        _require_pushed(checkout, remotes[0], fields.get("into", "BRANCH"), base)
    return fields


def read_promoter_secrets(goal: Criteria, forge: Repository | None) -> dict[str, str]:
    needed = {tool.secret: f"the tool {name}" for name, tool in goal.tools.items() if tool.secret}
    secrets = {name: read_variable(name) for name in (*needed, WEBHOOK_VARIABLE)}
    if forge:
        secrets[get_profile(forge).token_variable] = require_token(forge)
        secrets[SSH_AGENT_VARIABLE] = "" if goal.cluster else os.environ.get(SSH_AGENT_VARIABLE, "")
    for name, user in needed.items():
        if not secrets[name]:
            raise BadInput(f"{name} is not set. Set it for {user}.")
    return {name: value for name, value in secrets.items() if value}


def resolve_target_branch(checkout: Checkout, named: str | None, *, local: bool = True) -> str:
    """Return the branch that was named, or else the one that is checked out."""
    git = checkout.git
    ref = f"refs/heads/{named.removeprefix('refs/heads/')}" if named else None
    ref = ref or git.try_run("symbolic-ref", "--quiet", "HEAD")
    if ref is None:
        raise BadInput("No branch is checked out, so there is no target branch. Add --into BRANCH.")
    name = ref.removeprefix("refs/heads/")
    if git.try_run("check-ref-format", ref) is None or (local and not git.resolve_commit(ref)):
        branches = git.run_text(
            "for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads"
        ).split()
        hint = format_suggestion(name, branches) or " Name a local one with --into."
        raise BadInput(f"There is no branch {to_one_line(name, 100)}.{hint}")
    return (git.try_run("symbolic-ref", "--quiet", ref) or ref).removeprefix("refs/heads/")


def _find_branch(checkout: Checkout, base: str, remotes: list[str]) -> str | None:
    """Return the branch that `base` names, here or on one of the remotes, if it names one."""
    name = next((base.removeprefix(f"{e}/") for e in remotes if base.startswith(f"{e}/")), base)
    prefixes = ["refs/heads/", *(f"refs/remotes/{remote}/" for remote in remotes)]
    refs = (prefix + name.removeprefix("refs/heads/") for prefix in prefixes)
    is_branch = base != "HEAD" and any(
        checkout.git.try_run("show-ref", "--verify", e) for e in refs
    )
    return name if is_branch else None


def _require_prerequisites(checkout: Checkout, base: Commit, into: str) -> None:
    tip = checkout.resolve(f"refs/heads/{into}")
    if missing := find_prerequisites(checkout.git, base, tip):
        raise BadInput(f"This goal {format_prerequisites(missing, into)}, or add --base {into}.")


def _require_pushed(checkout: Checkout, remote: str, into: str, base: Commit) -> None:
    """Refuse a base that the remote lacks: a delivery would publish the user's commits too."""
    git = checkout.git
    known = git.try_run("for-each-ref", "--count=1", f"refs/remotes/{remote}/")
    published = (f"--remotes={remote}", f"--glob={UPSTREAM_REF_PREFIX}")
    if known and git.run_text("rev-list", "-1", base, "--not", *published, "--"):
        raise BadInput(
            f"The base has commits that {remote} lacks, and a delivery there would publish them. "
            f"Push them first, or add --base {remote}/{into}."
        )


def find_target_tip(
    goal: GoalView, spec: ResolvedSpec, into: str | None, *, undo: bool
) -> TargetTip:
    """Return the current tip of the branch on which `goal` is merged or rolled back."""
    by_pr = undo and goal.way is DeliveryMode.PULL_REQUEST
    into = into or spec.into
    return _find_remote_tip(spec, into) if spec.cluster else _find_local_tip(spec, into, by_pr)


def _find_local_tip(spec: ResolvedSpec, into: str | None, by_pr: bool) -> TargetTip:
    checkout = Checkout.discover(Path(spec.checkout))
    branch = resolve_target_branch(checkout, into, local=not by_pr)
    if by_pr and spec.forge:
        remotes = Remotes.from_token(
            checkout.git, spec.forge, spec.remote, require_token(spec.forge)
        )
        return checkout.git, branch, remotes.fetch_target(branch)
    return checkout.git, branch, checkout.resolve(f"refs/heads/{branch}")


def _find_remote_tip(spec: ResolvedSpec, into: str | None) -> TargetTip:
    mirror = Mirror.open(spec.repo, Home.resolve().root, spec.base.commit, {})
    branch = into or resolve_target_branch(Checkout.discover(Path()), None, local=False)
    if (tip := mirror.fetch_tip(branch)) is None:
        raise BadInput(
            f"{spec.repo} has no branch {to_one_line(branch, 100)}. Name one with --into."
        )
    mirror.require(spec.base.commit)
    return mirror.git, branch, tip
