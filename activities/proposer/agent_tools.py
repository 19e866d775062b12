"""The tools that an agent is given. Each acts with the attempt's own token."""

from functools import partial
from typing import Annotated

from pydantic import Field, JsonValue, RootModel

from purrallel.activities.proposer.mailbox import Mailbox
from purrallel.activities.proposer.team_tools import TeamTools
from purrallel.agents.run import AgentRun
from purrallel.client.worker import WorkerClient
from purrallel.commands import DisputeTest, GiveUp
from purrallel.domain.policy.calls import get_tool_schemas
from purrallel.domain.policy.findings import check_claim
from purrallel.gateway.incidents import Halt, Incidents
from purrallel.gateway.tools import Tool
from purrallel.models.ids import get_goal_id
from purrallel.models.results.investigations import Finding
from purrallel.models.scope import Verb
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.workspace.findings import save_finding
from purrallel.support.model import Model
from purrallel.support.redaction import redact
from purrallel.support.text import to_one_line


class ReadTask(Model):
    """Read your objective, the checks that will judge your work, and what you are allowed to do."""


class GiveUpTask(Model):
    """Give up, if the task cannot be done as it stands. You are stopped, and not tried again."""

    reason: Annotated[str, Field(min_length=1, max_length=2000, description="Why, for the user.")]


class DisputeTestersTest(Model):
    """Say that a test by the tester is wrong. You may then correct it, and a person will decide."""

    test: Annotated[str, Field(min_length=1, max_length=500, description="Its id, name or file.")]
    reason: Annotated[str, Field(min_length=1, max_length=2000, description="Why, for the user.")]


_CONTEXT_VERBS = (Verb.SEND_MESSAGE, Verb.RECORD_KNOWLEDGE)
"""A tester lacks these tools, so that only its tests reach the author."""

Arguments = RootModel[dict[str, JsonValue]]


def build_agent_tools(
    core: WorkerClient, run: AgentRun, mailbox: Mailbox, incidents: Incidents
) -> dict[str, Tool]:
    goal, spec = get_goal_id(run.attempt), run.env.terms

    async def read_task(_arguments: ReadTask) -> object:
        return (await core.task()).model_dump(mode="json")

    async def give_up(arguments: GiveUpTask) -> object:
        await core.execute(GiveUp(goal=goal, reason=arguments.reason))
        incidents.stop_attempt(Halt(f"the agent gave up: {to_one_line(arguments.reason, 2000)}"))
        return {"recorded": True}

    async def dispute_test(arguments: DisputeTestersTest) -> object:
        reason = redact(arguments.reason, run.env.extras.private)
        await core.execute(DisputeTest(goal=goal, test=arguments.test, reason=reason))
        return {"recorded": True, "next": "Correct that test, and finish your work."}

    async def call(name: str, arguments: Arguments) -> object:
        return (await core.call_tool(goal, name, arguments.root)).model_dump(mode="json")

    tools = {Verb.READ_TASK: Tool(ReadTask, read_task), Verb.GIVE_UP: Tool(GiveUpTask, give_up)}
    tools |= TeamTools(core, run, mailbox).tools
    verbs = set(spec.scope.verbs).difference(_CONTEXT_VERBS if spec.awaits_tests else ())
    allowed = {verb.value: tool for verb, tool in tools.items() if verb in verbs}
    if spec.tests:
        allowed["dispute_test"] = Tool(DisputeTestersTest, dispute_test)
    return allowed | {
        name: Tool(Arguments, partial(call, name), schema)
        for name, schema in get_tool_schemas(spec).items()
    }


def build_finding_tools(core: WorkerClient, env: GoalEnvironment) -> dict[str, Tool]:
    """Return the tool that submits an investigation's finding. Other goals get none."""
    investigation = env.terms.investigation
    if investigation is None:
        return {}

    async def submit_finding(finding: Finding) -> object:
        await core.task()  # Refused once the attempt's lease has ended.
        save_finding(env, finding)
        flaw = check_claim(finding, investigation, env.terms.revision)
        return {"recorded": True} | ({"warning": f"It is inconclusive: {flaw}."} if flaw else {})

    return {Verb.SUBMIT_FINDING.value: Tool(Finding, submit_finding)}
