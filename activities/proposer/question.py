"""An attempt at a question. Its agent has no tools, and nothing is taken from its workspace."""

import subprocess

from purrallel.activities.runtime.agent_session import AgentSession, read_traffic
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.agents.launcher import GatewayLink
from purrallel.agents.run import AgentInput, run_agent
from purrallel.commands import AnswerQuestion, FailAttempt
from purrallel.gateway.incidents import Halt
from purrallel.gateway.rate_limits import RateLimits
from purrallel.models.keys import Keyring
from purrallel.models.views import AttemptView
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.spec import ExitStatus
from purrallel.sandbox.toolchain.workspaces import create_agent_workspace
from purrallel.support.redaction import redact
from purrallel.support.text import escape_unprintable, truncate

_RULES = """\
Answer the question about the repository in the current directory. You can read it and run commands,
but you cannot change it. Your last message is your answer, and all that the user will see. Name the
files and lines that it rests on, and say what you are unsure of."""


async def answer_question(
    env: GoalEnvironment, lease: HeldLease, rate_limits: RateLimits, attempt: AttemptView
) -> AnswerQuestion | FailAttempt:
    agent, grant = env.terms.all_agents[attempt.agent], lease.grant
    prompt = f"# Question\n\n{env.terms.objective}\n\n# Rules\n\n{_RULES}\n"

    def start(link: GatewayLink) -> ExitStatus:
        workspace = create_agent_workspace(env, "question", env.terms.base.commit)
        subprocess.run(["chmod", "-R", "a-w", workspace.tree], check=True)
        return run_agent(env, workspace, agent, link, AgentInput(attempt.id, prompt, {}))

    keyring = await lease.core.keys(grant.goal) if agent.providers else Keyring()
    result = await AgentSession(env, agent, lease, keyring).run({}, rate_limits, start)
    traffic = read_traffic(env.directory)
    if result.final_message and not result.failure:
        text = truncate(escape_unprintable(redact(result.final_message)), 100_000)
        return AnswerQuestion(grant=grant, answer=text, traffic=traffic)

    lease.require_disk_space()
    failure = result.failure or Halt("the agent said nothing")
    return FailAttempt(
        grant=grant,
        reason=failure.reason,
        output=result.output,
        traffic=traffic,
        final=True,
        obstacle=failure.blocking_error,
    )
