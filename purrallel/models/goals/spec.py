"""A goal as its author writes it: in flags, in a goal file or in Python."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    JsonValue,
    StrictBool,
    StrictStr,
    model_validator,
)

from purrallel.models.agents import Agent
from purrallel.models.goals.recurrence import Recurrence
from purrallel.models.hosts import HostRule
from purrallel.models.money import Dollars
from purrallel.models.results.investigations import Investigation
from purrallel.models.states import DeliveryMode
from purrallel.models.validation_errors import validate_input
from purrallel.support.model import Model, add_field, require_pattern
from purrallel.support.text import format_suggestion, truncate
from purrallel.support.units import MIB, parse_duration

MAX_AGENT_COUNT = 8
WEEK_SECONDS = 7 * 24 * 3600
PERSON, ANY_AGENT = "person", "agent"
"""The values of `review` that are not an agent's name."""
BUILT_IN_TOOLS = {"read_task", "give_up", "give_verdict", "create_artifact", "propose_plan"}
BUILT_IN_TOOLS |= {"submit_finding"}
BUILT_IN_TOOLS |= {"send_message", "read_messages", "ask_for_help"}
BUILT_IN_TOOLS |= {"record_knowledge", "search_knowledge"}
MAX_TASK_COUNT = 50
SERVICES = ("postgres", "redis")
"""The services that can be given by name. Any other value is run as a command."""
TESTS_FIRST = ["tests_first", "tester", "tester_cmd", "approve_tests"]
# Bypass the scope.
NOT_IN_INVESTIGATIONS = ["allow_hosts", "allow_web", "subscription", "tools"]
NOT_IN_INVESTIGATIONS += ["merge", "pr", "checks", "hidden_checks"]  # A finding changes no code.
NOT_IN_INVESTIGATIONS += ["tasks", "chief"]  # Each hypothesis is a goal of its own.
NOT_IN_INVESTIGATIONS += TESTS_FIRST
NOT_IN_INVESTIGATIONS += ["allow_installs"]
NO_AGENT = ("true",)
"""The `agent_cmds` of a goal that only judges a person's work. They are never run."""
NON_VALIDATION_FIELDS = {"agents", "agent_cmds", "fallbacks", "fallback_cmds", "tasks", "chief"}
"""The fields that are about agents, and make no difference to how the checks judge a commit."""
NON_VALIDATION_FIELDS |= {
    "review",
    "attempts",
    "budget",
    "subscription",
    "allow_hosts",
    "allow_web",
}
NON_VALIDATION_FIELDS |= {"tools", "artifacts", "message", "no_verify", "no_sign", *TESTS_FIRST}
NON_VALIDATION_FIELDS |= {"allow_installs", "bring", "draft", "pr_repo"}


def _limit_text(limit: int) -> AfterValidator:
    def check(text: str) -> str:
        if len(text) > limit:
            raise ValueError(f"it has {len(text):,} characters, and the limit is {limit:,}")
        if not text.strip():
            raise ValueError("it is empty")
        if re.search("[\x00\ud800-\udfff]", text):
            raise ValueError("it holds a NUL or bytes that are not UTF-8; remove them")
        return text.replace("\r\n", "\n").strip()

    return AfterValidator(check)


def _limit_list(limit: int) -> BeforeValidator:
    def check(value: object) -> object:
        if isinstance(value, list | tuple) and len(value) > limit:
            raise ValueError(f"it has {len(value):,} entries, and the limit is {limit:,}")
        return [value] if isinstance(value, str) else value

    return BeforeValidator(check)


def _reject_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it must be a number, not true or false")
    return value


def _validate_with(parse: Callable[[Any], object]) -> AfterValidator:
    def check(value: object) -> object:
        parse(value)
        return value

    return AfterValidator(check)


def _validate_reviewer(text: str) -> None:
    if text not in (PERSON, ANY_AGENT):
        if hint := format_suggestion(text, [PERSON, ANY_AGENT]):
            raise ValueError(f"there is no reviewer {text[:40]!r}.{hint[:-1]}")
        Agent.from_name(text)


def _to_assignments(value: object) -> object:
    """Turn a TOML table of variables into a list of `NAME=VALUE`."""
    if not isinstance(value, dict):
        return value
    return [f"{name}={str(v).lower() if isinstance(v, bool) else v}" for name, v in value.items()]


def _validate_variable(text: str) -> str:
    """Check `NAME` or `NAME=VALUE`. The error never quotes the value, which may be a secret."""
    name = text.partition("=")[0]
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,200}", name) or "\0" in text:
        raise ValueError("write it as NAME or NAME=VALUE, with letters, digits and _ in the name")
    if name in ("PATH", "HOME") or name.startswith("PURRALLEL_"):
        raise ValueError(f"the sandbox sets {name} itself")
    if len(text) > 65_536:
        raise ValueError(f"{name} is over the limit of 65,536 characters; use --copy")
    return text


def _validate_service(text: str) -> str:
    """Check a service. One word close to a known name is refused as a misspelling."""
    name = "postgres" if text.lower() in ("postgres", "postgresql") else text
    if name.isalpha() and name not in SERVICES and (hint := format_suggestion(name, SERVICES)):
        raise ValueError(f"there is no service {name!r}.{hint[:-1]}")
    return name


_UNPINNED = "it must be pinned by digest, like python@sha256:…"
_PINNED = require_pattern(r"[A-Za-z0-9][\w.:/-]*@sha256:[0-9a-f]{64}", _UNPINNED)
Image = Annotated[StrictStr, _limit_text(1024), _PINNED]
Prose = Annotated[StrictStr, _limit_text(65_536)]
ShellCommand = Annotated[StrictStr, _limit_text(16_384)]
Pattern = Annotated[StrictStr, _limit_text(1024)]
Patterns = Annotated[tuple[Pattern, ...], _limit_list(1000)]
Checks = Annotated[tuple[ShellCommand, ...], _limit_list(20)]
Services = Annotated[
    tuple[Annotated[ShellCommand, AfterValidator(_validate_service)], ...], _limit_list(10)
]
Variables = Annotated[
    tuple[Annotated[StrictStr, AfterValidator(_validate_variable)], ...],
    _limit_list(200),
    BeforeValidator(_to_assignments),
]
AgentCommands = Annotated[tuple[ShellCommand, ...], _limit_list(MAX_AGENT_COUNT)]
AgentName = Annotated[Pattern, _validate_with(Agent.from_name)]
AgentNames = Annotated[tuple[AgentName, ...], _limit_list(MAX_AGENT_COUNT)]
Hosts = Annotated[tuple[Annotated[Pattern, _validate_with(HostRule.parse)], ...], _limit_list(200)]
_BringOption = Annotated[
    StrictStr,
    require_pattern(
        r"instructions|skills|subagents|mcp:(?!purrallel$)[\w.@-]{1,100}",
        "it must be instructions, skills, subagents or mcp:NAME",
    ),
]
_RepositoryName = Annotated[
    Pattern, require_pattern(r"\w[\w.-]*(/\.?\w[\w.-]*)+", "it must be written like OWNER/NAME")
]
Count = Annotated[int, BeforeValidator(_reject_bool), Field(ge=1)]
Tries = Annotated[Count, Field(le=20)]
Seconds = Annotated[
    float,
    Field(gt=0, le=WEEK_SECONDS),
    BeforeValidator(parse_duration),
    BeforeValidator(_reject_bool),
]
MutationTime = Annotated[
    float, Field(ge=0, le=3600), BeforeValidator(parse_duration), BeforeValidator(_reject_bool)
]


class Caps(Model):
    """What one sandbox may use before it is stopped. Sizes may be written like `512MiB`."""

    memory: Annotated[ByteSize, Field(ge=16 * MIB)] = ByteSize(4096 * MIB)
    disk: Annotated[ByteSize, Field(ge=MIB)] = ByteSize(4096 * MIB)
    output: Annotated[ByteSize, Field(ge=1024)] = ByteSize(128 * MIB)
    processes: Annotated[Count, Field(ge=8, le=65_536)] = 512
    cpus: Count = 4


Slug = Annotated[StrictStr, Field(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,63}$")]


def _validate_schema(schema: dict[str, JsonValue]) -> dict[str, JsonValue]:
    import jsonschema  # Only here, since every goal without tools would pay for the import.

    try:
        jsonschema.Draft202012Validator.check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"it is not a JSON Schema: {truncate(error.message, 200)}") from None
    if schema.get("type", "object") != "object":
        raise ValueError('its type must be "object"')
    return {"type": "object", "unevaluatedProperties": False, **schema}


class ProjectTool(Model):
    """A command that Purrallel runs when an agent asks, with a secret that agents never see."""

    description: Pattern
    command: ShellCommand
    arguments: Annotated[dict[str, JsonValue], AfterValidator(_validate_schema)] = Field(
        alias="schema", default_factory=dict, validate_default=True
    )
    secret: Annotated[StrictStr, Field(pattern=r"^[A-Za-z_]\w{0,99}$")] | None = None
    """The name of a variable in the submitter's shell."""
    hosts: Hosts = ()
    observe: ShellCommand | None = None
    """A command that prints the idempotency key of each call that was carried out."""
    reads_only: StrictBool = False
    idempotent: StrictBool = False
    undo: Pattern | None = None
    """A description of how to undo a call."""

    model_config = ConfigDict(serialize_by_alias=True)


def _reject_builtin_names(tools: dict[str, ProjectTool]) -> dict[str, ProjectTool]:
    if taken := sorted(tools.keys() & BUILT_IN_TOOLS):
        raise ValueError(f"{taken[0]} is one of Purrallel's own tools; choose another name")
    return tools


TaskName = Annotated[StrictStr, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,39}$")]


class TaskSpec(Model):
    """One part of a goal. It starts from the accepted work of the tasks that it needs."""

    id: TaskName
    objective: Prose
    checks: Checks = ()
    needs: Annotated[tuple[TaskName, ...], _limit_list(MAX_TASK_COUNT)] = ()
    agent: ShellCommand | None = None
    """Which of the goal's agents does the task. By default they all race."""


def sort_tasks(tasks: Sequence[TaskSpec], done: Collection[str] = ()) -> list[TaskSpec]:
    """Sort tasks so that each follows those that it needs, or raise `ValueError`."""
    by_id = {task.id: task for task in tasks}
    for task in tasks:
        if by_id[task.id] is not task:
            raise ValueError(f"two tasks have the id {task.id}; rename one")
        for need in task.needs:
            if need not in by_id and need not in done:
                hint = format_suggestion(need, [*by_id, *done]) or " Add it, or drop the need."
                raise ValueError(f"{task.id} needs {need}, which is no task.{hint[:-1]}")
    try:
        order = TopologicalSorter({task.id: task.needs for task in tasks}).static_order()
        return [by_id[name] for name in order if name in by_id]
    except CycleError as error:
        cycle = " → ".join(reversed(error.args[1]))
        raise ValueError(f"these need each other in a cycle: {cycle}; drop one need") from None


Tasks = Annotated[tuple[TaskSpec, ...], _limit_list(MAX_TASK_COUNT)]


class Mandate(Model):
    """The limits within which the Chief may plan."""

    max_tasks: Annotated[Count, Field(le=MAX_TASK_COUNT)] = 10
    budget: Dollars | None = None
    paths: Patterns = ()
    """The paths that the Chief's tasks may change. By default, any."""
    agents: AgentCommands = ()
    """Which of the goal's agents the Chief may use. By default, any."""
    expires: Seconds = 24 * 3600
    replans: Annotated[int, BeforeValidator(_reject_bool), Field(ge=0, le=10)] = 2
    approve_plans: StrictBool = False


class Chief(Mandate):
    """The planning agent, which by default is the goal's first, and its first mandate."""

    agent: AgentName | None = None
    agent_cmd: ShellCommand | None = None


class CheckSettings(Model):
    """The settings that determine how checks run and how their results are evaluated."""

    checks: Checks = ()
    hidden_checks: Checks = ()
    hidden_files: Patterns = ()
    known_failing: Patterns = ()
    may_edit: Patterns = ()
    protected: Patterns = ()
    junit: Patterns = ()
    setup: Checks | None = None
    """The commands that install dependencies. If None they are detected, as `build` is."""
    build: Checks | None = None
    services: Services = ()
    env: Variables = Field(default=(), validation_alias=AliasChoices("env", "envs"))
    """Each is `NAME` or `NAME=VALUE`. A resolved spec has only the names."""
    copies: Patterns = Field(default=(), validation_alias=AliasChoices("copies", "copy"))
    fresh: StrictBool = add_field(False)
    """Whether every run of a check is made anew, even if an earlier one could be reused."""
    parallel: StrictBool = add_field(True)
    """Whether runs of the checks may be concurrent."""
    fault_time: MutationTime = add_field(5.0)
    """The seconds of mutation testing on the changed lines, per check. 0 disables it."""
    timeout: Seconds = 3600
    caps: Caps = Caps()
    image: Image | None = None
    allow_hosts: Hosts = ()
    cluster: StrictBool = False
    """Whether any machine of a cluster may work on the goal, which is delivered to `remote`."""
    allow_secrets: Patterns = add_field(())
    """The paths in which a candidate may add what looks like a secret, such as test keys."""

    @property
    def is_self_contained(self) -> bool:
        """Whether the goal uses none of the tools that are installed on the submitter's machine."""
        return self.cluster or self.image is not None

    @property
    def testers_tests(self) -> tuple[str, ...]:
        """The ids of the tests that a tester wrote. Only a resolved spec can have any."""
        return ()


class CheckSpec(CheckSettings):
    """Checks to run in a repository. Unset fields come from the base's `purrallel.toml`."""

    repo: Path = Path()
    base: Pattern = "HEAD"

    @classmethod
    def parse(cls, fields: Mapping[str, Any], name: Callable[[str], str] = str) -> Self:
        """Like the constructor, but raises `BadInput`. `name` says where a field was written."""
        return validate_input(cls, fields, name)


_CRITERIA_KEYS = """
    objective checks hidden_checks hidden_files review review_cmd agents agent_cmds
    known_failing may_edit protected junit setup build services env copies fresh parallel
    fault_time message no_verify no_sign attempts timeout caps image budget allow_hosts
    allow_web allow_installs bring subscription merge pr draft pr_repo into remote cluster tools
    artifacts tasks chief fallbacks fallback_cmds investigation is_question tests_first tester
    tester_cmd approve_tests allow_secrets
"""
if TYPE_CHECKING:
    _KeyOrder = object
else:  # Keeps the key order of stored JSON: pydantic orders fields by their first annotation.
    _KeyOrder = type("_KeyOrder", (), {"__annotations__": dict.fromkeys(_CRITERIA_KEYS.split())})


class Criteria(CheckSettings, _KeyOrder):
    """What a goal asks for, and within what bounds."""

    objective: Prose
    review: Annotated[Pattern, _validate_with(_validate_reviewer)] | None = None
    review_cmd: ShellCommand | None = None
    agents: AgentNames = ()
    agent_cmds: AgentCommands = ()
    message: Prose | None = add_field(None)
    """The commit's message. By default the agent writes it."""
    no_verify: StrictBool = add_field(False)
    """Whether to skip the user's commit hooks."""
    no_sign: StrictBool = add_field(False)
    """Whether to leave the commit unsigned, even if `commit.gpgSign` is set."""
    attempts: Tries = 3
    budget: Dollars | None = None
    allow_web: StrictBool = False
    allow_installs: StrictBool = add_field(False)
    """Whether agents may reach the registries that `setup` may, to add a dependency."""
    bring: Annotated[tuple[_BringOption, ...], _limit_list(50)] = add_field(())
    """The parts of the user's agent configuration to import."""
    subscription: StrictBool = False
    merge: StrictBool = False
    pr: StrictBool = False
    draft: StrictBool = add_field(False)
    """Whether the pull request is opened as a draft. Outside `purrallel.toml`, it implies `pr`."""
    pr_repo: _RepositoryName | None = add_field(None)
    """Where the pull request is opened. By default in the remote's repository, or its parent."""
    into: Pattern | None = None
    remote: Annotated[Pattern, Field(pattern=r"^\w")] = "origin"
    tools: Annotated[dict[Slug, ProjectTool], AfterValidator(_reject_builtin_names)] = Field(
        max_length=50, default_factory=dict
    )
    artifacts: Annotated[tuple[Slug, ...], _limit_list(20)] = ("report",)
    tasks: Annotated[Tasks, _validate_with(sort_tasks)] = ()
    chief: Chief | None = None
    fallbacks: AgentNames = ()
    fallback_cmds: AgentCommands = ()
    investigation: Investigation | None = None
    is_question: StrictBool = add_field(False)
    """Whether the objective is a question, which one agent answers and no check judges."""
    tests_first: StrictBool = add_field(False)
    """Whether a tester writes failing tests first. Each of the next three fields implies it."""
    tester: AgentName | None = add_field(None)
    tester_cmd: ShellCommand | None = add_field(None)
    approve_tests: StrictBool = add_field(False)

    @model_validator(mode="after")
    def _check_investigation(self) -> Self:
        if self.investigation is None:
            return self
        if key := next((name for name in NOT_IN_INVESTIGATIONS if getattr(self, name)), None):
            raise ValueError(f"an investigation cannot have {key}; leave that out")
        if not (self.investigation.confirmed_by or self.review or self.review_cmd):
            raise ValueError(
                "nobody but the agent would judge the replies; add [investigation.confirmed_by], "
                "or a review"
            )
        return self

    @property
    def has_tester(self) -> bool:
        return any(getattr(self, key) for key in TESTS_FIRST)

    @property
    def way(self) -> DeliveryMode:
        return (
            DeliveryMode.MERGE
            if self.merge
            else DeliveryMode.PULL_REQUEST
            if self.pr
            else DeliveryMode.BRANCH
        )

    @property
    def named_agents(self) -> list[Agent]:
        return list(map(self._parse_agent, self.agents))

    @property
    def named_reviewer(self) -> Agent | None:
        named = self.review is not None and self.review not in (PERSON, ANY_AGENT)
        return self._parse_agent(self.review or "") if named else None

    @property
    def auxiliary_agents(self) -> list[Agent]:
        """The Chief, the tester and the fallback agents, where they are given by name."""
        chief = [self.chief.agent] if self.chief and self.chief.agent else []
        return list(map(self._parse_agent, [*chief, *filter(None, [self.tester]), *self.fallbacks]))

    def _parse_agent(self, text: str) -> Agent:
        agent = Agent.from_name(text)
        subscribed = self.subscription and agent.kind == "claude"
        return agent.model_copy(update={"subscription": subscribed})


class GoalSpec(CheckSpec, Criteria):
    """A goal to submit. What it leaves out comes from the base's `purrallel.toml`."""

    schedule: Annotated[Pattern, _validate_with(Recurrence.parse)] | None = add_field(None)
    """When the goal recurs. Such a goal is given to `Core.schedule`."""
