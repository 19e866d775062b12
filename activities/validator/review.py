"""A second agent's review of a candidate. It follows the checks, and cannot overrule them."""

from typing import Annotated

from pydantic import Field

from purrallel.activities.runtime.agent_session import AgentSession
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.agents.prompts.task import MAX_DIFF_LENGTH, write_review_prompt
from purrallel.agents.reviewer import CHANGE, run_reviewer
from purrallel.agents.run import AgentInput
from purrallel.gateway.rate_limits import RateLimits
from purrallel.gateway.tools import Tool
from purrallel.models.keys import Keyring
from purrallel.models.results.evidence import AgentReview, Evidence, Verdict
from purrallel.models.snapshots import Snapshot
from purrallel.models.views import GoalView
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.support.model import Model
from purrallel.support.redaction import redact
from purrallel.support.text import to_one_line


class GiveVerdict(Model):
    """Approve the change, or refuse it. A refusal is final."""

    approve: bool
    reason: Annotated[str, Field(min_length=1, max_length=4000)]


async def request_review(
    env: GoalEnvironment,
    lease: HeldLease,
    rate_limits: RateLimits,
    goal: GoalView,
    candidate: Snapshot,
) -> AgentReview:
    agent, attempt, core = env.terms.reviewer, lease.grant.attempt, lease.core
    assert agent is not None
    assert attempt is not None
    verdicts: list[GiveVerdict] = []

    async def give_verdict(verdict: GiveVerdict) -> object:
        verdicts.append(verdict)
        return {"recorded": True}

    diff = await core.artifacts(goal.project).read_head(candidate.diff, MAX_DIFF_LENGTH)
    prompt = write_review_prompt(env.terms, goal, diff.decode(errors="replace"))
    agent_input = AgentInput(attempt, prompt, {CHANGE: candidate.diff})
    keyring = await core.keys(goal.goal) if agent.providers else Keyring()

    lease.output.write(f"\n── review: {to_one_line(agent.label, 200)}\n".encode())
    result = await AgentSession(env, agent, lease, keyring).run(
        {"give_verdict": Tool(GiveVerdict, give_verdict)},
        rate_limits,
        lambda link: run_reviewer(env, candidate.commit, agent, link, agent_input),
    )

    refusal = next((entry for entry in verdicts if not entry.approve), None)
    # A reviewer that was cut short might have gone on to refuse.
    if verdict := refusal or (verdicts[-1] if verdicts and not result.failure else None):
        reason = redact(verdict.reason, keyring.secrets)
        return AgentReview(agent=agent.label, approved=verdict.approve, reason=reason)
    failure = result.failure.reason if result.failure else "it did not call give_verdict"
    return AgentReview(agent=agent.label, approved=None, reason=failure)


def with_review(evidence: Evidence, opinion: AgentReview) -> Evidence:
    refusal = {
        "verdict": Verdict.REJECTED,
        "strength": None,
        "reason": f"its checks pass, but the reviewer refused it: {opinion.reason}",
    }
    return evidence.model_copy(
        update={"review": opinion} | (refusal if opinion.approved is False else {})
    )
