"""Choosing a goal's agents and its reviewer, and checking that each can start."""

from purrallel.credentials.providers import find_agent_problem
from purrallel.host.network import NetworkConfig
from purrallel.models.agents import KINDS, Agent
from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import ANY_AGENT, MAX_AGENT_COUNT, PERSON, Criteria, GoalSpec
from purrallel.models.keys import Keyring
from purrallel.support.text import Notify


def select_agent(spec: GoalSpec, keyring: Keyring, notify: Notify) -> GoalSpec:
    """If the goal names no agent, give it the first one that is installed and has a key."""
    for provider, reason in keyring.unusable.items() if spec.agent_cmds else ():
        notify(f"--agent-cmd cannot call {provider}: {reason}.")
    if spec.agents or spec.agent_cmds:
        return spec
    if spec.chief and spec.chief.agent:
        return spec.model_copy(update={"agents": (spec.chief.agent,)})

    problems = {}
    for kind in (kind for kind, info in KINDS.items() if info.package):
        candidate = spec.model_copy(update={"agents": (kind,)})
        problems[kind] = find_agent_problem(
            candidate.named_agents[0], keyring, check_path=not spec.cluster
        )
        if problems[kind] is None:
            notify(f"No agent was given, so using the one that is installed: {kind}")
            return candidate
    details = "".join(f"\n  {kind}: {reason}." for kind, reason in problems.items())
    raise BadInput(
        f'No agent was given, and none is ready:{details}\nOr use --agent-cmd "COMMAND".'
    )


def select_reviewer(spec: GoalSpec, keyring: Keyring, notify: Notify) -> GoalSpec:
    """For `--review agent`, choose a ready agent whose provider the goal's agents do not use."""
    if spec.review_cmd and spec.review not in (None, PERSON):
        raise BadInput("A goal has one reviewing agent. Leave out --review or --review-cmd.")
    if spec.review in spec.agents:
        notify(f"{spec.review} will review its own work. Another model is likelier to find bugs.")
    if spec.review != ANY_AGENT:
        return spec

    used_providers = {provider for agent in spec.named_agents for provider in agent.providers}
    for kind, info in KINDS.items():
        candidate = spec.model_copy(update={"review": kind})
        reviewer = info.package and info.provider not in used_providers and candidate.named_reviewer
        if reviewer and find_agent_problem(reviewer, keyring) is None:
            notify(f"The reviewer is {kind}, which is on another model than the agent.")
            return candidate
    raise BadInput(
        "No agent with another provider's model is ready to review. Name a model, as in "
        "--review claude:claude-haiku-4-5, or use --review person."
    )


def require_ready(goal: Criteria, keyring: Keyring) -> None:
    agents: list[Agent] = list(filter(None, [*goal.named_agents, goal.named_reviewer]))
    agents += goal.auxiliary_agents
    if goal.chief and goal.chief.agent and goal.chief.agent_cmd:
        raise BadInput("A goal has one Chief. Under [chief], leave out agent or agent_cmd.")
    if goal.tester and goal.tester_cmd:
        raise BadInput("A goal has one tester. Leave out --tester or --tester-cmd.")
    if goal.has_tester and (goal.tasks or goal.chief):
        raise BadInput("Tests first is for a goal of one task. Leave out the tester, or the plan.")
    if len(goal.agents) + len(goal.agent_cmds) > MAX_AGENT_COUNT:
        raise BadInput(f"Too many agents: the limit is {MAX_AGENT_COUNT}.")
    if goal.subscription and not any(agent.subscription for agent in agents):
        raise BadInput("--subscription is for Claude Code only. Add --agent claude, or use a key.")
    if goal.subscription and goal.budget is not None:
        raise BadInput(
            "--budget cannot be enforced with --subscription, whose cost is unknown. Drop one."
        )
    for endpoint in () if goal.cluster else keyring.endpoints.values():
        NetworkConfig(proxies=keyring.proxies).get_proxy_for_url(
            endpoint.url
        )  # Refuses a mistyped proxy.
    for agent in agents:
        if reason := find_agent_problem(agent, keyring, check_path=not goal.is_self_contained):
            raise BadInput(f"The agent {agent.label} cannot start: {reason}.")
