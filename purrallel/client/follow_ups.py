"""The part of Core that opens follow-up goals: revise, retry, merge and rollback."""

import asyncio
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from purrallel import commands
from purrallel.client import pull_branches
from purrallel.client.connection import quote_segment
from purrallel.client.goals import GoalClient
from purrallel.client.submission.agent_selection import require_ready
from purrallel.client.submission.destinations import find_target_tip, resolve_target_branch
from purrallel.client.submission.follow_up_specs import (
    build_keyring,
    find_edited_tip,
    get_checkout,
    rebuild_spec,
)
from purrallel.client.submission.merge_planning import MergeTarget, was_unmerged_at_start
from purrallel.git import local_changes
from purrallel.git.checkout import Checkout
from purrallel.git.merge_status import GoalsById, list_deliveries, list_follow_ups
from purrallel.git.packs.packing import upload_base
from purrallel.git.prerequisites import format_prerequisites
from purrallel.git.presence import CommitRange, Presence
from purrallel.models.errors import BadInput, Refused
from purrallel.models.goals.resolved_spec import Patch, ResolvedSpec
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.ids import Commit, GoalId, derive_project_id, get_goal_id
from purrallel.models.keys import Keyring
from purrallel.models.results.summary import is_rollback
from purrallel.models.snapshots import Snapshot
from purrallel.models.states import DeliveryMode, GoalState
from purrallel.models.views import GoalView
from purrallel.support.redaction import redact
from purrallel.support.text import Notify, ignore_notice

Changes = Mapping[str, Any]
"""Fields of `GoalSpec`, with the values that they are to have from now on."""

_UNSUCCESSFUL_STATES = (GoalState.FAILED, GoalState.CANCELLED)


async def find_latest_revision(
    goal: GoalView, read: Callable[[GoalId], Awaitable[GoalView]]
) -> GoalView | None:
    """Return the last of the goal's revisions that neither failed nor was cancelled."""
    if goal.revised_as is None:
        return None
    revision = await read(goal.revised_as)
    later = await find_latest_revision(revision, read)
    return later or (None if revision.state in _UNSUCCESSFUL_STATES else revision)


def _require_delivered(goal: GoalView) -> None:
    if goal.state is not GoalState.DELIVERED:
        state = goal.state.replace("_", " ")
        raise BadInput(f"{goal.goal} is {state}, and not delivered. See its `purrallel show`.")


class FollowUpClient(GoalClient):
    async def revise(
        self,
        goal: str,
        comment: str,
        changes: Changes | None = None,
        *,
        notify: Notify = ignore_notice,
        **more: Any,
    ) -> GoalView:
        """Revise a stopped goal, with this shell's keys, and return the new goal.

        It starts from the goal's work, with any commits added to its branch, and is pushed to the
        goal's open pull request, if any. The revision of a merge is delivered as a branch, unless
        `changes` has `merge`. `extra_fields` are fields of `ReviseGoal`.
        """
        view = await self.goal(goal)
        spec = old = await self.terms(view.goal)
        if changes and "base" in changes:
            raise BadInput(
                f"`revise` cannot change the base of {view.goal}. "
                f"Run `purrallel retry {view.goal} --base REF` first."
            )
        if changes or not spec.runs_agents:
            spec, keys = await self._resolve_again(spec, changes or {}, notify)
            fields: Changes = {"terms": spec}
        else:
            keys, fields = await self._store_keys(spec)
            spec = spec.model_copy(update=fields)
        fields = await self._prepare_pull_update(view, old, spec, notify) or {
            **fields,
            "work": await self.upload_branch_edits(view, old, notify),
        }
        comment = redact(comment, keys.secrets)
        merge = bool(changes and changes.get("merge"))
        return await self._execute_for_goal(
            commands.ReviseGoal(goal=view.goal, comment=comment, merge=merge, **fields, **more)
        )

    async def retry(
        self,
        goal: str,
        changes: Changes | None = None,
        *,
        work: Snapshot | None = None,
        notify: Notify = ignore_notice,
        **more: Any,
    ) -> GoalView:
        """Retry a goal. Return the retrying goal, which is new unless `goal` was blocked.

        The stored work of the goal or attempt `goal` is validated before any agent runs, unless it
        is partial work, which an agent finishes. `work` replaces that, and then no agent runs.
        """
        view = await self.goal(get_goal_id(goal))
        spec, has_user_work = await self.terms(view.goal), work is not None
        edited = await asyncio.to_thread(find_edited_tip, view, spec)
        is_changed = changes or work or edited
        if view.state is GoalState.BLOCKED and not is_changed:
            if not await asyncio.to_thread(pull_branches.is_pull_outdated, view, spec):
                return await self._execute_for_goal(commands.RetryPromotion(goal=view.goal))
        elif view.state is GoalState.DELIVERED and not is_changed:
            raise BadInput(f"{view.goal} is delivered. To change it, use `purrallel revise`.")
        if view.origin and view.origin.carry.undo:
            raise BadInput(
                f"{view.goal} is a rollback, which `retry` does not accept. "
                f"Run: purrallel rollback {view.origin.goal}"
            )
        if goal != get_goal_id(goal) and not (work or edited):
            attempt = view.get_attempt(f"{view.goal}.{goal.partition('.')[2]}")
            if not (work := attempt.work if attempt else None):
                raise BadInput(f"{goal} has no stored change. See `purrallel show {view.goal}`.")

        names_agent = bool(changes and changes.keys() & {"agents", "agent_cmds"})
        runs_agents = names_agent or (spec.runs_agents and not has_user_work)
        new, _ = await self._resolve_again(spec, changes or {}, notify, runs_agents=runs_agents)
        fields = await self._prepare_pull_update(view, spec, new, notify, work) or {
            "terms": new,
            "work": work or await self.upload_branch_edits(view, spec, notify),
        }
        return await self._execute_for_goal(commands.ReviseGoal(goal=view.goal, **fields, **more))

    async def _prepare_pull_update(
        self,
        goal: GoalView,
        old: ResolvedSpec,
        new: ResolvedSpec,
        notify: Notify,
        work: Snapshot | None = None,
    ) -> Changes:
        """Return the fields with which a revision goes to the goal's open pull request, if any."""
        if goal.state is GoalState.RUNNING:  # Furrboard refuses the revision, and says why.
            return {}
        artifacts = self.artifacts(goal.project)
        update = await pull_branches.prepare_pull_update(artifacts, goal, old, new, notify, work)
        return update._asdict() if update else {}

    async def merge(
        self,
        goal: str,
        into: str | None = None,
        *,
        fresh: bool = False,
        notify: Notify = ignore_notice,
    ) -> GoalView:
        """Try a blocked goal again, or merge a delivered one. Returns the goal that does that.

        Commits that have been added to its branch are validated and merged too. With `fresh`, no
        earlier run of a check is reused.
        """
        view = await self.goal(goal)
        if view.state is GoalState.BLOCKED:
            if into not in (None, view.into):
                raise BadInput(
                    f"{goal} is already being delivered to {view.into or 'a branch'}, not {into}. "
                    "Drop --into."
                )
            return await self.retry(view.goal, notify=notify)
        if view.state is not GoalState.DELIVERED:
            if (
                view.way is DeliveryMode.MERGE
                and into in (None, view.into)
                and not view.state.ended
            ):
                return view
            await self._reject_if_revised(view, view)
        _require_delivered(view)
        return await self._merge_delivered(view, into, fresh=fresh, notify=notify)

    async def merge_branch(
        self, branch: str, changes: Changes | None = None, *, notify: Notify = ignore_notice
    ) -> GoalView:
        """Open a goal that validates any branch on top of its target, and merges it."""
        from purrallel.client.submission.preparation import draft_submission, strip_agent_settings

        spec = GoalSpec.parse({"objective": f"Merge the branch {branch}", **(changes or {})})
        checkout = Checkout.discover(spec.repo)
        tip, into = (
            checkout.resolve(branch, "branch"),
            resolve_target_branch(checkout, spec.into, local=True),
        )
        onto = checkout.resolve(f"refs/heads/{into}")
        fork = await asyncio.to_thread(MergeTarget(checkout.git, into, onto).find_fork, branch, tip)

        merging = {"base": onto, "merge": True, "into": into, "no_sign": spec.no_sign}
        with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
            spec = strip_agent_settings(spec).model_copy(update=merging)
            submission = await asyncio.to_thread(draft_submission, spec, Path(directory), notify)
            resolved_spec = (await self._upload(submission)).model_copy(
                update={"runs_agents": False}
            )
        work = await self._upload_patch(checkout, resolved_spec, tip, fork)
        return await self._execute_for_goal(commands.SubmitGoal(terms=resolved_spec, work=work))

    async def rollback(self, goal: str, into: str | None = None) -> GoalView:
        """Revert a merged goal. Returns the goal that does that."""
        view = await self.goal(goal)
        _require_delivered(view)
        work_item = await self._read_work_item(view)
        follow_ups = list_follow_ups(view, work_item)
        if ongoing := await self._resume_follow_up(follow_ups, into, undo=True):
            return ongoing

        latest = list_deliveries(view, work_item)[0]
        spec, into = await self.terms(latest.goal), into or latest.into
        rollbacks = [
            item
            for item in reversed(follow_ups)
            if is_rollback(item) and item.state is GoalState.DELIVERED and item.into == into
        ]
        if rollbacks and rollbacks[0].pull_request and not rollbacks[0].pull_request_state:
            return await self.goal(rollbacks[0].goal)

        destination = MergeTarget(*find_target_tip(latest, spec, into, undo=True))
        presence, delivery = await asyncio.to_thread(destination.find_goal, view, work_item)
        if presence is Presence.PRESENT:
            return await self._open_follow_up(delivery, destination, undo=True)
        if presence is Presence.REVERTED and rollbacks:
            return await self.goal(rollbacks[0].goal)
        # A pull request's commit may be missing from this clone, so only its revert can tell.
        if presence is Presence.ABSENT and latest.way is DeliveryMode.PULL_REQUEST:
            return await self._open_follow_up(latest, destination, undo=True)
        state = "has already reverted" if presence is Presence.REVERTED else "does not have"
        raise BadInput(
            f"{destination.branch} {state} {view.goal}, so there is nothing to roll back. "
            f"To be rid of the work, delete the branch {view.branch}."
        )

    async def _merge_delivered(
        self, goal: GoalView, into: str | None, *, fresh: bool, notify: Notify
    ) -> GoalView:
        spec, work_item = await asyncio.gather(self.terms(goal.goal), self._read_work_item(goal))
        edited = await asyncio.to_thread(find_edited_tip, goal, spec)
        follow_ups = list_follow_ups(goal, work_item)
        if ongoing := await self._resume_follow_up(follow_ups, into, undo=False, edited=edited):
            return ongoing

        destination = MergeTarget(*find_target_tip(goal, spec, into, undo=False))
        # A cluster's mirror lacks the commits that a person has made in this checkout.
        local = replace(destination, git=get_checkout(spec).git) if edited else destination
        change = await asyncio.to_thread(local.find_unmerged_range, goal, work_item, edited)
        if change is None:
            notify(f"{destination.branch} already has {goal.goal}.")
            deliveries = (
                e for e in list_deliveries(goal, work_item) if e.into == destination.branch
            )
            return await self.goal(next(deliveries, goal).goal)
        if goal.origin and is_rollback(goal):
            raise BadInput(f"{goal.goal} is a rollback. Use: purrallel rollback {goal.origin.goal}")
        for item in (goal, *follow_ups):
            await self._reject_if_revised(goal, item, retries=follow_ups)
        await self._require_prerequisites(goal, local, change)

        work = None
        if edited:
            notify(f"{goal.branch} has commits of yours, which are validated and merged too.")
        if change.base and (edited or (change.base != goal.base and not spec.cluster)):
            work = await self._upload_patch(get_checkout(spec), spec, change.commit, change.base)
            summary = {"agent_summary": "" if edited else goal.agent_summary or ""}
            work = work.model_copy(update={"work": work.work.model_copy(update=summary)})
        return await self._open_follow_up(goal, destination, undo=False, fresh=fresh, work=work)

    async def _reject_if_revised(
        self, goal: GoalView, version: GoalView, retries: Sequence[GoalView] = ()
    ) -> None:
        """`version` is `goal` or one of its merges. The goals in `retries` are no revisions."""
        revision = await find_latest_revision(version, self.goal)
        if revision and all(revision.goal != item.goal for item in retries):
            raise BadInput(
                f"{goal.goal} was revised as {revision.goal}. Merge that instead: "
                f"purrallel merge {revision.goal}"
            )

    async def _require_prerequisites(
        self, goal: GoalView, destination: MergeTarget, change: CommitRange
    ) -> None:
        """Refuse a change that is based on commits that its target lacks."""
        missing = []
        for prerequisite in await asyncio.to_thread(destination.find_prerequisites, change):
            work_item = await self._find_work_item(prerequisite.goal)
            if not await asyncio.to_thread(destination.has_later_version, prerequisite, work_item):
                missing.append(prerequisite)
        if not missing and (base := await asyncio.to_thread(destination.find_reverted_base, goal)):
            work_item = await self._find_work_item(base.goal)
            missing = [base] if was_unmerged_at_start(base, work_item, goal) else []
        if missing:
            branch = destination.branch
            raise BadInput(
                f"{goal.goal} {format_prerequisites(missing, branch)}. To merge it alone: "
                f"`purrallel retry {goal.goal} --base {branch} --merge --into {branch}`."
            )

    async def _resume_follow_up(
        self,
        follow_ups: Sequence[GoalView],
        into: str | None,
        *,
        undo: bool,
        edited: Commit | None = None,
    ) -> GoalView | None:
        """Return the open follow-up that already does what is asked, after unblocking it."""
        for ongoing in follow_ups:
            if ongoing.state.ended or into not in (None, ongoing.into):
                continue
            patch_commit = ongoing.origin.carry.work.commit if ongoing.origin else edited
            if is_rollback(ongoing) != undo or edited not in (None, patch_commit):
                raise BadInput(
                    f"The follow-up goal {ongoing.goal} is still open. "
                    f"Run `purrallel wait {ongoing.goal}`, or cancel it."
                )
            if ongoing.state is GoalState.BLOCKED:
                return await self._execute_for_goal(commands.RetryPromotion(goal=ongoing.goal))
            return ongoing
        return None

    async def _open_follow_up(
        self, goal: GoalView, destination: MergeTarget, **fields: Any
    ) -> GoalView:
        """`fields` are those of `FollowUp`."""
        spec, artifacts = await self.terms(goal.goal), self.artifacts(goal.project)
        keyring = build_keyring(spec)
        command = commands.FollowUp(
            goal=goal.goal,
            into=destination.branch,
            base=await upload_base(artifacts, destination.git, destination.tip, spec),
            after=goal.sequels[-1].goal if goal.sequels else None,
            keyring=await self._store_keyring(keyring),
            providers=keyring.providers,
            **fields,
        )
        return await self._execute_for_goal(command)

    async def list_related_goals(self, goal: str) -> list[GoalView]:
        """Return the goals in the work item of `goal`, oldest first: the original goal, and its
        revisions, retries, merges and rollbacks."""
        return await self._board.get(list[GoalView], f"/v1/goals/{quote_segment(goal)}/story")

    async def _read_work_item(self, goal: GoalView) -> GoalsById:
        is_alone = not (goal.story or goal.revised_as or goal.sequels)
        return {
            item.goal: item
            for item in ([goal] if is_alone else await self.list_related_goals(goal.goal))
        }

    async def _find_work_item(self, goal: str | None) -> GoalsById:
        """The result is empty for a goal that this board does not know."""
        with suppress(Refused, BadInput):
            return {item.goal: item for item in await self.list_related_goals(goal)} if goal else {}
        return {}

    async def _store_keys(self, spec: ResolvedSpec) -> tuple[Keyring, Changes]:
        """Store this shell's keys for an earlier goal's agents, with the fields that name them."""
        require_ready(spec, keys := build_keyring(spec))
        return keys, {"keyring": await self._store_keyring(keys), "providers": keys.providers}

    async def _resolve_again(
        self,
        resolved_spec: ResolvedSpec,
        changes: Changes,
        notify: Notify,
        *,
        runs_agents: bool = True,
    ) -> tuple[ResolvedSpec, Keyring]:
        """Resolve `resolved_spec` again, from this shell and with `changes`."""
        from purrallel.client.submission.preparation import draft_submission

        with tempfile.TemporaryDirectory(prefix="purrallel-") as directory:
            spec = rebuild_spec(resolved_spec, changes, runs_agents=runs_agents)
            submission = await asyncio.to_thread(draft_submission, spec, Path(directory), notify)
            new = await self._upload(submission)
        inherited = {
            "issue": resolved_spec.issue,
            "tests": resolved_spec.tests,
            "runs_agents": runs_agents,
        }
        return new.model_copy(update=inherited), submission.keyring

    async def upload_branch_edits(
        self, goal: GoalView, spec: ResolvedSpec, notify: Notify
    ) -> Snapshot | None:
        """Store and return the goal's branch as it is now, if someone has committed on it."""
        if (tip := await asyncio.to_thread(find_edited_tip, goal, spec)) is None:
            return None
        checkout = get_checkout(spec)
        if not checkout.git.contains_commit(tip, spec.base.commit):
            raise BadInput(
                f"{goal.branch} has been moved off its base {spec.base.commit[:7]}. Merge it with "
                f"`purrallel merge {goal.branch}`, or start anew with `run --base {goal.branch}`."
            )
        notify(f"{goal.branch} has commits of yours, which are included.")
        return await local_changes.upload(
            self.artifacts(goal.project), checkout, spec.base.commit, tip
        )

    async def _upload_patch(
        self, checkout: Checkout, spec: ResolvedSpec, tip: str, fork: str
    ) -> Patch:
        """Store the change from `fork` to `tip`."""
        artifacts = self.artifacts(derive_project_id(spec.checkout))
        base = spec.base
        if fork != base.commit:
            base = await upload_base(artifacts, checkout.git, fork, spec)
        return Patch(base=base, work=await local_changes.upload(artifacts, checkout, fork, tip))
