"""A validator's work under one lease: a goal's baseline, or the validation of one candidate."""

import asyncio
from dataclasses import dataclass, field

from purrallel.activities.interface import CheckResult
from purrallel.activities.runtime.agent_session import read_traffic
from purrallel.activities.runtime.environments import get_extras, open_environment
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.activities.validator.batch import Change, validate_batch
from purrallel.activities.validator.checkpoint import build_checkpoint
from purrallel.activities.validator.lineage import iter_source_errors
from purrallel.activities.validator.reproduction import probe_target_baseline, validate_finding
from purrallel.activities.validator.review import request_review, with_review
from purrallel.checkpoints import sign_statement
from purrallel.commands import RecordBaseline, RecordEvidence
from purrallel.gateway.rate_limits import RateLimits
from purrallel.host.signing import Signer
from purrallel.models.goals.batches import BatchMember
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import Digest
from purrallel.models.results.evidence import Baseline, CheckBaseline, Evidence, Verdict
from purrallel.models.views import AttemptView, GoalView
from purrallel.sandbox.environment import GoalEnvironment, SandboxEnvironment
from purrallel.sandbox.workspace.scratch import Scratch
from purrallel.validation.diagnosis.causes import (
    CheckEnvironmentError,
    EnvironmentProblem,
    diagnose_baseline,
    raise_for_problems,
)
from purrallel.validation.goal_modes import evaluate_candidate, run_goal_baselines
from purrallel.validation.rules.flaky_tests import with_flaky_test_errors
from purrallel.validation.run_checks import ValidationReport
from purrallel.validation.team_tasks import with_needed_work


@dataclass
class BaselineRun:
    take_lease: HeldLease
    _result: RecordBaseline = field(init=False)

    async def run_checks(self) -> None:
        lease, grant = self.take_lease, self.take_lease.grant
        env, spec = await _open(lease)
        base, conflicts = None, tuple[str, ...]()
        if grant.task and (task := (goal := await lease.core.goal(grant.goal)).task(grant.task)):
            env, conflicts = await asyncio.to_thread(
                with_needed_work, env, goal.collect_patches(task.needs)
            )
            base = env.terms.base
        if spec.investigation:
            baseline = await probe_target_baseline(env, lease)
        elif grant.task or spec.tests:  # An agent wrote these checks, for code that is to come.
            baseline = await asyncio.to_thread(run_goal_baselines, env, spec)
        else:
            baseline = await self._run_diagnosed_baselines(env, spec)
        lease.require_disk_space()
        self._result = RecordBaseline(
            grant=grant, baseline=baseline, base=base, conflicts=conflicts
        )

    async def _run_diagnosed_baselines(self, env: GoalEnvironment, spec: ResolvedSpec) -> Baseline:
        """Raise `CheckEnvironmentError` rather than pay an agent for tests that it cannot fix."""
        objective = "\n".join([spec.objective, *(task.objective for task in spec.tasks)])
        problems = list[EnvironmentProblem]()

        def diagnose(env: SandboxEnvironment, baseline: CheckBaseline) -> None:
            problems.extend(diagnose_baseline(env, baseline, objective))

        baseline = await asyncio.to_thread(run_goal_baselines, env, spec, diagnose)
        if problems:
            goal = await self.take_lease.core.goal(self.take_lease.grant.goal)
            # Existing work may repair the base, so its own validation decides.
            has_work = any(attempt.carries for attempt in goal.attempts)
            if not (has_work or (goal.revises and (goal.revises.work or goal.revises.comments))):
                raise_for_problems(problems, "no agent was started")
        return baseline

    async def record(self) -> None:
        await self.take_lease.finish(self._result)


@dataclass
class Validation:
    take_lease: HeldLease
    rate_limits: RateLimits
    signer: Signer
    _env: GoalEnvironment = field(init=False)
    _spec: ResolvedSpec = field(init=False)
    _goal: GoalView = field(init=False)
    _attempt: AttemptView = field(init=False)
    _evidence: Evidence = field(init=False)
    _batch: list[tuple[Change, Evidence]] = field(default_factory=list)

    async def run_checks(self) -> CheckResult:
        lease, grant = self.take_lease, self.take_lease.grant
        (env, spec), goal = await asyncio.gather(_open(lease), lease.core.goal(grant.goal))
        attempt, baseline = (
            goal.get_attempt(grant.attempt),
            (goal.task(grant.task) or goal).baseline,
        )
        assert baseline is not None
        assert attempt is not None
        assert attempt.candidate is not None

        self._env, self._spec, self._goal, self._attempt = env, spec, goal, attempt
        if spec.investigation:
            self._evidence = await validate_finding(env, lease, attempt.candidate)
        elif attempt.batch:
            changes = await asyncio.gather(*map(self._load_change, attempt.batch))
            judged = await asyncio.to_thread(validate_batch, env, baseline, changes)
            self._evidence, self._batch = judged[0], list(zip(changes, judged, strict=False))
        else:
            evidence = await asyncio.to_thread(
                evaluate_candidate, env, spec, baseline, attempt.candidate, goal.origin
            )
            errors = iter_source_errors(spec, goal, attempt)
            self._evidence = with_flaky_test_errors(evidence, errors)
            if attempt.carries and not (spec.part or spec.tests):
                report = ValidationReport(self._evidence, env)
                await asyncio.to_thread(report.raise_for_environment, spec.objective)
        lease.require_disk_space()
        return self._result

    async def review(self) -> CheckResult:
        assert self._result.needs_review
        candidate = self._attempt.candidate
        assert candidate is not None
        opinion = await request_review(
            self._env, self.take_lease, self.rate_limits, self._goal, candidate
        )
        self.take_lease.require_disk_space()
        self._evidence = with_review(self._evidence, opinion)
        return self._result

    async def record(self) -> None:
        """Sign a checkpoint for a candidate that stands, and give Furrboard the evidence."""
        if self._result.needs_review:  # A workflow has no authority, so it cannot skip a step.
            raise RuntimeError("The evidence was to be recorded before its review.")
        evidence, stored, members = self._evidence, None, []
        if evidence.verdict is not Verdict.REJECTED:
            stored = await self._sign(self._spec, self._goal, self._attempt, evidence)
            for change, own in self._batch:
                signed = stored
                if change.goal.goal != self._goal.goal:
                    signed = await self._sign(*change.to_rebased(self._attempt.proposer), own)
                members.append(
                    change.member.model_copy(update={"evidence": own, "checkpoint": signed})
                )
        await self.take_lease.finish(
            RecordEvidence(
                grant=self.take_lease.grant,
                evidence=evidence,
                checkpoint=stored,
                batch=tuple(members),
                traffic=read_traffic(self._env.directory),
            )
        )

    async def _sign(
        self, spec: ResolvedSpec, goal: GoalView, attempt: AttemptView, evidence: Evidence
    ) -> Digest:
        core, holder = self.take_lease.core, self.take_lease.grant.holder
        arguments = (self._env, spec, goal, attempt, evidence, await core.policy(goal.project))
        checkpoint = await asyncio.to_thread(build_checkpoint, *arguments, holder)
        return await core.artifacts(goal.project).put(sign_statement(checkpoint, self.signer))

    async def _load_change(self, member: BatchMember) -> Change:
        core = self.take_lease.core
        goal, spec = await asyncio.gather(core.goal(member.goal), core.terms(member.goal))
        return Change(member, goal, spec, await get_extras(core, member.goal, spec))

    @property
    def _result(self) -> CheckResult:
        verdict, unreviewed = self._evidence.verdict, self._evidence.review is None
        needed = bool(self._spec.reviewer) and unreviewed and verdict is not Verdict.REJECTED
        return CheckResult(verdict=verdict, needs_review=needed)


async def _open(lease: HeldLease) -> tuple[GoalEnvironment, ResolvedSpec]:
    """The returned spec is complete, and the environment has only its visible part."""
    spec = await lease.core.terms(lease.grant.goal, lease.grant.task)
    lease.blocking_errors += (CheckEnvironmentError,)
    scratch = Scratch.create(lease.host.scratch, lease.grant.attempt or lease.grant.goal)
    lease.cleanup.push_async_callback(asyncio.to_thread, scratch.remove)
    return await open_environment(lease, spec, scratch), spec
