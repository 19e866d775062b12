"""The prompt of the Chief, which is the planning agent, and its tool `propose_plan`."""

from typing import Any

from pydantic import ValidationError

from purrallel.activities.proposer.agent_tools import Arguments
from purrallel.client.worker import WorkerClient
from purrallel.commands import ProposePlan
from purrallel.gateway.tools import Tool
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.spec import Tasks
from purrallel.models.ids import GoalId
from purrallel.models.states import TaskKind
from purrallel.models.validation_errors import format_error_detail
from purrallel.models.views import AttemptView, GoalView, TaskStatus
from purrallel.support.model import Model
from purrallel.support.text import format_code_fence, format_list, to_one_line

_PLANNING = """\
You are the Chief. Read the repository in the current directory, and divide the objective into tasks
for other agents. Do none of the work yourself: your edits are thrown away.

Call the tool `propose_plan`, and then stop. From a shell:

    echo '{"tasks": [{"id": "api", "objective": "…", "checks": ["…"], "needs": []}]}' \\
        | purrallel-tool propose_plan

Each agent sees only its own task and the overall objective, so make every task complete in itself.
Tasks run at the same time unless one `needs` another, whose work it then starts from. Keep those
that run together in different files. A task must pass its own `checks`, which must be able to
start before its work is done. It must not break the goal's checks, which decide in the end."""


class Plan(Model):
    """Propose the tasks. They are admitted together, or not at all. A later call replaces them."""

    tasks: Tasks


def build_planning_tools(core: WorkerClient, goal: GoalId) -> dict[str, Tool]:
    async def propose_plan(arguments: Arguments) -> object:
        try:
            command = ProposePlan(goal=goal, tasks=Plan.model_validate(arguments.root).tasks)
        except ValidationError as error:
            raise BadInput(
                f"The plan was not admitted. {format_error_detail(error.errors()[0], str, Plan)}"
            ) from None
        await core.execute(command)
        return {"admitted": [task.id for task in command.tasks]}

    return {"propose_plan": Tool(Arguments, propose_plan, _inline_refs(Plan.model_json_schema()))}


def write_planning_prompt(
    spec: ResolvedSpec, goal: GoalView, plan: TaskStatus, earlier: AttemptView | None
) -> str:
    assert goal.mandate is not None
    limits = goal.mandate.limits
    agents = limits.agents or [agent.label for agent in spec.primary_agents]
    parts = [
        "# Objective",
        spec.objective,
        "# The goal's checks",
        format_code_fence("\n".join(spec.checks)),
    ]
    parts += [
        "# Planning",
        _PLANNING,
        "# Your mandate",
        f"At most {limits.max_tasks} tasks in all.",
    ]
    if limits.paths:
        parts.append(f"They may only change: {format_list(limits.paths, 50)}")
    if len(agents) > 1:
        parts.append(f"A task may name its `agent`, or else these race: {format_list(agents, 8)}")

    if plan.objective:
        tasks = (task for task in goal.tasks if task.kind is TaskKind.PART)
        lines = (
            f"{task.name} ({task.state}): {to_one_line(task.objective, 200)}" for task in tasks
        )
        output = next(
            (attempt.output for attempt in reversed(goal.attempts) if attempt.validation), ""
        )
        parts += [
            "# Plan again",
            "What went wrong:",
            format_code_fence(f"{plan.objective}\n\n{output}"),
        ]
        parts += ["The tasks so far:", format_code_fence("\n".join(lines))]
        parts += ["New tasks start from the work of those that are done. The rest are dropped."]
    if earlier:
        parts += ["# Your previous attempt", f"It ended as {earlier.state}: {earlier.reason}"]
        parts += [format_code_fence(earlier.output)] if earlier.output.strip() else []
    return "\n\n".join(parts) + "\n"


def _inline_refs(schema: dict[str, Any]) -> dict[str, Any]:
    """Write the task's schema out in place, since not every agent follows a `$ref`."""
    schema["properties"]["tasks"]["items"] = schema.pop("$defs")["TaskSpec"]
    return schema
