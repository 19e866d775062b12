"""One attempt on the proposer's side: making a candidate, and handing it to Furrboard."""

import asyncio
from dataclasses import dataclass, replace

from purrallel.activities.interface import AgentResult
from purrallel.activities.proposer import partial_work
from purrallel.activities.proposer.agent_tools import build_agent_tools, build_finding_tools
from purrallel.activities.proposer.chief import build_planning_tools, write_planning_prompt
from purrallel.activities.proposer.context_prompt import build_context_prompt
from purrallel.activities.proposer.mailbox import Mailbox
from purrallel.activities.proposer.question import answer_question
from purrallel.activities.proposer.rebase import apply_patches, build_batch, build_commit_failure
from purrallel.activities.runtime.agent_session import AgentOutcome, AgentSession, read_traffic
from purrallel.activities.runtime.authorisations import get_authorisation
from purrallel.activities.runtime.environments import open_environment
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.agents.prompts.task import MAX_DIFF_LENGTH, write_prompt
from purrallel.agents.run import AgentRun
from purrallel.agents.versions import get_agent_version
from purrallel.commands import EndPlanning, FailAttempt, LeasedCommand, SubmitCandidate
from purrallel.gateway.incidents import Halt
from purrallel.gateway.rate_limits import RateLimits
from purrallel.models.agents import Agent
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import GoalId
from purrallel.models.keys import Keyring
from purrallel.models.results.evidence import AgentInfo
from purrallel.models.states import TaskKind
from purrallel.models.views import AttemptView, GoalView
from purrallel.sandbox.commits.committer import CommitError, Committer
from purrallel.sandbox.commits.finalization import finalize_draft
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.workspace.scratch import Scratch
from purrallel.support.redaction import redact
from purrallel.support.text import escape_unprintable, truncate

_MAX_SUMMARY_LENGTH, _COMMAND_SUMMARY_LINES = 4000, 12


@dataclass
class Proposal:
    take_lease: HeldLease
    scratch: Scratch
    token: str
    """The attempt's own, with which its agent's tools act."""
    rate_limits: RateLimits
    _outcome: LeasedCommand | None = None

    async def run_agent(self) -> AgentResult:
        env, goal, attempt = await self._open()
        assert not attempt.carries
        if env.terms.is_question:
            return self._set_outcome(
                await answer_question(env, self.take_lease, self.rate_limits, attempt)
            )
        lease, core = self.take_lease, self.take_lease.core
        earlier, task = goal.get_attempt(attempt.follows), goal.task(attempt.task)
        is_planning = task is not None and task.kind is TaskKind.PLAN
        previous_work = (
            attempt.start if attempt.continues else earlier.proposed if earlier else None
        )
        if earlier is None and goal.revises:
            previous_work = goal.revises.partial_work
        diff = (
            await core.artifacts(goal.project).read_head(previous_work.diff, MAX_DIFF_LENGTH)
            if previous_work
            else b""
        )
        if task and is_planning:
            prompt = write_planning_prompt(env.terms, goal, task, earlier)
        else:
            authorisation = await get_authorisation(core, env.terms)
            prompt = write_prompt(
                env.terms, goal, attempt, diff.decode(errors="replace"), authorisation
            )

        variables = await self._get_git_variables(goal.goal, env.terms)
        run = AgentRun(env, attempt.id, goal.revises, attempt.start, variables)
        agent = env.terms.all_agents[attempt.agent]
        keyring = await core.keys(goal.goal) if agent.providers else Keyring()
        async with (
            core.with_token(self.token) as agent_core,
            Mailbox(agent_core, goal, lease) as mailbox,
        ):
            prompt += await build_context_prompt(env, lease, agent_core, goal, attempt)
            session = AgentSession(env, agent, lease, keyring, mailbox.get_injections)
            session.incidents.has_fallback = attempt.has_an_heir
            tools = build_agent_tools(
                agent_core, run, mailbox, session.incidents
            ) | build_finding_tools(agent_core, env)
            tools |= build_planning_tools(agent_core, goal.goal) if is_planning else {}
            result = await session.run(
                tools, self.rate_limits, lambda link: run.run(agent, link, prompt, previous_work)
            )

        if result.failure:
            lease.require_disk_space()
        elif is_planning:
            traffic = read_traffic(env.directory)
            return self._set_outcome(
                EndPlanning(grant=lease.grant, output=result.output, traffic=traffic)
            )
        return self._set_outcome(await self._build_outcome(env, agent, run, result))

    async def rebase(self) -> AgentResult:
        env, goal, attempt = await self._open()
        committer = await self._create_committer(env, goal.goal, env.terms)
        outcome = await asyncio.to_thread(
            apply_patches, env, committer, self.take_lease.grant, goal, attempt
        )
        if attempt.batch and isinstance(outcome, SubmitCandidate):
            core, (first, *others) = self.take_lease.core, attempt.batch
            leader = first.model_copy(update={"base": env.terms.base, "work": outcome.work})
            waiting = []
            for member in others:
                member_committer = await self._create_committer(
                    env, member.goal, await core.terms(member.goal)
                )
                waiting.append((member, await core.goal(member.goal), member_committer))
            batch = await asyncio.to_thread(build_batch, env, leader, waiting)
            outcome = outcome.model_copy(update={"batch": batch})
        return self._set_outcome(outcome)

    async def submit(self) -> None:
        """Furrboard frees the attempt's slot in the same transaction."""
        assert self._outcome is not None
        await self.take_lease.finish(self._outcome)
        partial_work.drop_claim(self.scratch)

    async def _open(self) -> tuple[GoalEnvironment, GoalView, AttemptView]:
        assert self._outcome is None, "An attempt makes one candidate."
        core, grant = self.take_lease.core, self.take_lease.grant
        goal, spec = await asyncio.gather(core.goal(grant.goal), core.terms(grant.goal, grant.task))
        attempt = goal.get_attempt(grant.attempt)
        assert attempt is not None
        return await open_environment(self.take_lease, spec, self.scratch), goal, attempt

    async def _get_git_variables(self, goal: GoalId, spec: ResolvedSpec) -> dict[str, str]:
        is_needed = spec.commits.is_signed or spec.commits.filters
        return (await self.take_lease.core.keys(goal)).git if is_needed else {}

    async def _create_committer(
        self, env: GoalEnvironment, goal: GoalId, spec: ResolvedSpec
    ) -> Committer:
        variables = await self._get_git_variables(goal, spec)
        return await asyncio.to_thread(lambda: Committer(env.repository, spec, variables))

    def _set_outcome(self, outcome: LeasedCommand) -> AgentResult:
        self._outcome = outcome
        work = outcome.work if isinstance(outcome, SubmitCandidate) else None
        return AgentResult(commit=work.commit if work else None)

    async def _build_outcome(
        self, env: GoalEnvironment, agent: Agent, run: AgentRun, result: AgentOutcome
    ) -> SubmitCandidate | FailAttempt:
        # What stopped a lingering agent must not stop the hooks, whose output is not the agent's.
        control = replace(
            env.control, stop=self.take_lease.ended, on_output=self.take_lease.output.write
        )
        hook_env = env.copy(control=control)
        if not result.failure:
            await asyncio.to_thread(run.read_commit_messages, hook_env)
        work, save_error = await partial_work.store_work(run, finished=not result.is_interrupted)
        grant, traffic = self.take_lease.grant, read_traffic(env.directory)
        if work and not (result.failure or save_error):
            work = work.model_copy(update={"agent_summary": _build_summary(agent, result)})
            try:
                work = await asyncio.to_thread(
                    finalize_draft, hook_env, run.committer, work, run.attempt
                )
            except CommitError as refusal:
                self.take_lease.require_disk_space()
                return build_commit_failure(grant, refusal).model_copy(update={"traffic": traffic})
            version = await asyncio.to_thread(get_agent_version, agent, env.terms)
            maker = AgentInfo(agent=agent.label, version=version, models=traffic.models)
            return SubmitCandidate(grant=grant, work=work, maker=maker, traffic=traffic)

        nothing = "submitted no finding" if env.terms.investigation else "changed nothing"
        failure = result.failure or Halt(save_error or f"the agent {nothing}", final=False)
        return FailAttempt(
            grant=grant,
            reason=f"{failure.reason}; {save_error}"
            if result.failure and save_error
            else failure.reason,
            output=result.output,
            salvage=work,
            traffic=traffic,
            final=failure.final,
            obstacle=failure.blocking_error,
        )


def _build_summary(agent: Agent, result: AgentOutcome) -> str:
    """Return the agent's final message, or a command's last lines of output."""
    message = escape_unprintable(redact(result.final_message))
    if agent.kind is None:
        message = "\n".join(message.split("\n")[-_COMMAND_SUMMARY_LINES:])[-_MAX_SUMMARY_LENGTH:]
    return truncate(message, _MAX_SUMMARY_LENGTH)
