"""What a follow-up goal inherits from the earlier goal, and reads from this shell."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from purrallel.client.submission.destinations import read_promoter_secrets
from purrallel.client.submission.extras import reload_extras
from purrallel.client.submission.user_agent_config import read_agent_configs
from purrallel.credentials.providers import read_keyring
from purrallel.git.checkout import Checkout
from purrallel.git.user_git import read_git_env, require_signing
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.spec import NO_AGENT, Criteria, GoalSpec
from purrallel.models.ids import Commit
from purrallel.models.keys import Keyring
from purrallel.models.views import GoalView

_APPENDED_FIELDS = ("known_failing", "may_edit", "env", "copies", "allow_hosts", "bring")
_ALTERNATIVES = [
    {"agents", "agent_cmds"},
    {"review", "review_cmd"},
    {"tester", "tester_cmd"},
    {"merge", "pr"},
]


def get_checkout(spec: ResolvedSpec) -> Checkout:
    """Return the goal's checkout, or for a cluster goal the one that contains the cwd."""
    return Checkout.discover(Path() if spec.cluster else Path(spec.checkout))


def build_keyring(spec: ResolvedSpec) -> Keyring:
    require_signing(spec)
    keyring = read_keyring(subscription=spec.subscription)
    updates: dict[str, object] = {
        "promoter": read_promoter_secrets(spec, spec.forge),
        "extras": reload_extras(spec),
    }
    if spec.bring:
        updates["brought"] = read_agent_configs(spec, spec.checkout, lambda _note: None)
    return keyring.model_copy(update=updates | {"git": read_git_env(spec)})


def find_edited_tip(goal: GoalView, spec: ResolvedSpec) -> Commit | None:
    """Return the tip of the goal's branch, if that is no longer the commit that was delivered."""
    if goal.branch is None:
        return None
    try:
        git = get_checkout(spec).git
    except BadInput:  # The checkout is gone, and so is the branch.
        return None
    names = [f"heads/{goal.branch}", *[f"remotes/{spec.remote}/{goal.branch}"] * spec.cluster]
    tips = (git.resolve_commit(f"refs/{name}") for name in names)
    return next((tip for tip in tips if tip not in (None, goal.commit)), None)


def rebuild_spec(spec: ResolvedSpec, changes: Mapping[str, Any], *, runs_agents: bool) -> GoalSpec:
    """Return the `GoalSpec` that `spec` was resolved from, with `changes` applied.

    A change to one of `_APPENDED_FIELDS` is appended. Any other replaces the value.
    """
    root = get_checkout(spec).root
    parsed = GoalSpec.parse({"objective": spec.objective, **changes})
    fields = {name: getattr(spec, name) for name in Criteria.model_fields}
    fields["copies"] = tuple(
        os.path.relpath(root / path, root / spec.folder) for path in spec.copies
    )
    fields |= {"repo": root / spec.folder, "base": spec.base.commit, "fresh": False}
    if not runs_agents:  # So none has to be installed, or to have a key.
        fields |= {"agents": (), "agent_cmds": NO_AGENT, "fallbacks": (), "fallback_cmds": ()}
    elif not spec.runs_agents:  # It has no agent yet, so one is chosen as for a new goal.
        del fields["agents"], fields["agent_cmds"]

    if spec.forge:  # The forge may name another parent by now, or not answer.
        fields["pr_repo"] = spec.forge.repository if "remote" not in changes else spec.pr_repo

    changed = parsed.model_fields_set - {"repo"}
    for name in changed.union(*(group for group in _ALTERNATIVES if group & changed)):
        new = getattr(parsed, name)
        fields[name] = tuple(dict.fromkeys(fields[name] + new)) if name in _APPENDED_FIELDS else new
    return GoalSpec.parse(fields)
