"""A goal as resolved at submission: its criteria, and all that a worker needs to act on them."""

import posixpath
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from purrallel.models.agents import Agent, Provider
from purrallel.models.goals.forge import IssueLink, Repository
from purrallel.models.goals.spec import CheckSettings, Criteria, ShellCommand
from purrallel.models.ids import Commit, Digest, GoalId
from purrallel.models.money import to_micros
from purrallel.models.network_variables import AuthorityVariable
from purrallel.models.packages import Package
from purrallel.models.remotes import get_mount_path
from purrallel.models.results.evidence import WrittenTests
from purrallel.models.scope import Environment, Resources, Scope, Verb, Volume
from purrallel.models.snapshots import Base, Snapshot
from purrallel.models.states import DeliveryMode, Role
from purrallel.support.model import DisplayText, Model, add_field


def _require_normalized(absolute: bool) -> AfterValidator:
    def check(path: str) -> str:
        full_path = path if absolute else f"/{path}"
        if (
            full_path.startswith("//")
            or posixpath.normpath(posixpath.join("/", full_path)) != full_path
        ):
            raise ValueError(f"it must be a plain {'absolute' if absolute else 'relative'} path")
        return path

    return AfterValidator(check)


AbsolutePath = Annotated[str, _require_normalized(absolute=True)]
RelativePath = Annotated[str, _require_normalized(absolute=False)]
MAX_ISSUE_LENGTH = 65_536
KeyringName = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]


class Shell(Model):
    """As much of the submitter's shell as is needed to find its toolchains. It has no secrets."""

    home: str
    path: tuple[str, ...]
    variables: dict[str, str] = Field(default_factory=dict)
    tools: tuple[str, ...] = ()
    """Installed programs that a command names by their path."""
    dependencies: tuple[RelativePath, ...] = ()
    """The checkout's untracked dependency directories, such as `.venv`."""
    packages: tuple[Package, ...] = ()
    given: dict[str, str] = Field(default_factory=dict)
    """The variables whose values the base's `purrallel.toml` gives."""
    authorities: dict[AuthorityVariable, str] = add_field({})
    """The paths of the certificates that the shell trusts beside the system's."""
    hook_store: str | None = add_field(None)
    """The pre-commit framework's cache directory."""
    installations: tuple[str, ...] = add_field(())
    """The directories of the tool versions that a version manager selects."""
    path_dependencies: tuple[AbsolutePath, ...] = add_field(())
    """The source outside the base that the project loads, and the symlinks that lead to it."""
    aliases: tuple[AbsolutePath, ...] = add_field(())
    """The project's other checkouts that its environment refers to. They lead to the workspace."""
    overrides: dict[AbsolutePath, str] = add_field({})
    """The text that a sandbox has at these paths, such as in place of an installed module."""

    @property
    def portable(self) -> Shell:
        """A copy for a cluster, with nothing that would mount a worker's files in a sandbox."""
        packages = tuple(package.portable for package in self.packages)
        return Shell(home=self.home, path=(), packages=packages, given=self.given)


class Program(Model):
    """An untracked or outside script that a command runs, copied at submission."""

    path: AbsolutePath
    digest: Digest
    role: Literal[Role.PROPOSER, Role.VALIDATOR, Role.PROMOTER]


class Author(Model):
    name: str
    email: str


class CommitSettings(Model):
    """What shapes a commit in the submitter's git settings, apart from its author."""

    committer: Author | None = None
    author_date: str = ""
    committer_date: str = ""
    encoding: str = "UTF-8"
    config: dict[str, str] = Field(default_factory=dict)
    """The settings for tidying a message, and those that hooks read."""
    normalises_line_ends: bool = False
    trusts_file_modes: bool = True
    attributes: str = ""
    """The text of `.git/info/attributes`."""
    global_attributes: str = ""
    filters: tuple[str, ...] = ()
    """The names of the clean filters that are set up, apart from LFS."""
    is_signed: bool = False
    hooks_folder: str = ""
    """Where the commit hooks are, from the checkout's root. It is empty if none is to run."""
    hook_files: dict[RelativePath, Digest] = Field(default_factory=dict)
    """The files in that directory that the base lacks."""
    hook_scripts: tuple[str, ...] = ()
    """The base's files that those hooks run."""

    @property
    def need_finishing(self) -> bool:
        return self.is_signed or bool(self.hooks_folder)


class Part(Model):
    """The additional fields of the resolved spec of one task in a team."""

    task: str
    whole: str
    """The goal's objective."""
    own_checks: int
    """How many of the checks are the task's. The rest are the goal's, and must get no worse."""
    paths: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    """The files in which the work that it builds on did not merge."""


class ValidationConfig(CheckSettings):
    """All that validation needs: the check settings, the base and the submitter's toolchains."""

    checks: Annotated[tuple[ShellCommand, ...], Field(max_length=40)]
    copies: tuple[RelativePath, ...] = ()
    checkout: AbsolutePath
    folder: RelativePath = ""
    """Where in the checkout commands run."""
    base: Base
    shell: Shell
    programs: tuple[Program, ...] = ()
    hidden_programs: tuple[Program, ...] = ()
    """The hidden files, and the scripts that the hidden checks run."""

    @property
    def visible(self) -> Self:
        """This spec without the hidden checks, for agents and the sandboxes that they can read."""
        hidden = ("hidden_checks", "hidden_files", "hidden_programs")
        return self.model_copy(update=dict.fromkeys(hidden, ()))


class ResolvedSpec(ValidationConfig, Criteria):
    author: Author
    commits: CommitSettings = add_field(CommitSettings())
    issue: Annotated[str, Field(max_length=MAX_ISSUE_LENGTH)] | None = None
    """The text of the issue that the objective names. Agents are shown it as a quotation."""
    batch: KeyringName | None = None
    """An id for goals submitted together. A project's goals with the same id share a budget."""
    branch_prefix: Literal["purrallel/", "purrallel-"] = "purrallel/"
    keyring: KeyringName | None = None
    providers: tuple[Provider, ...] = ()
    """The providers that the gateway can call with the goal's keyring."""
    part: Part | None = None
    remote_url: Annotated[str, Field(max_length=1024)] | None = None
    """The remote of a cluster goal. `checkout` is then derived from it, and does not exist."""
    github: Repository | None = None
    """`forge`, under the name with which it was released."""
    closes: IssueLink | None = add_field(None)
    runs_agents: bool = add_field(True)
    """False for a goal that only judges the work that it is given."""
    asks_first: bool = add_field(False)
    """Whether agents wait for `AnswerAboutFailures` on the tests that fail on the base."""
    webhook: str | None = None
    """The host that is notified when the goal ends or needs review."""
    tests: AcceptedTests | None = add_field(None)
    """The tester's tests, once accepted. Candidates are judged as if the base had them."""

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.is_question and (
            self.checks or self.tools or self.primary_agents[1:] or self.chief
        ):
            raise ValueError("a question has one agent, and neither checks nor tools")
        if not (self.checks or self.investigation or self.is_question):
            raise ValueError("a goal needs a check")
        if not (self.agents or self.agent_cmds):
            raise ValueError("a goal needs an agent")
        if self.has_tester and (self.tasks or self.chief):
            raise ValueError("a goal with a tester has one task, and no Chief")
        if (self.merge or self.pr) and not self.into:
            raise ValueError("a merge or a pull request needs a branch to go into")
        if self.pr and (self.merge or not self.forge):
            raise ValueError("a pull request needs a repository on a forge, and is not merged here")

        if self.cluster != (self.remote_url is not None):
            raise ValueError("a cluster goal has a remote's address, and no other goal has")
        if self.remote_url and get_mount_path(self.remote_url) != self.checkout:
            raise ValueError("a cluster goal's checkout follows from its remote")
        if self.cluster and self.shell != self.shell.portable:
            raise ValueError("a cluster goal takes nothing from its submitter's disk")
        if self.cluster and self.commits.is_signed:
            raise ValueError("a cluster's workers have no key with which to sign commits")
        if any("=" in name for name in self.env):
            raise ValueError("the values of variables belong in the keyring")
        return self

    @property
    def forge(self) -> Repository | None:
        """The repository in which the goal's pull request is opened, on whichever forge."""
        return self.github

    @property
    def primary_agents(self) -> list[Agent]:
        scripts = (Agent(label=command, providers=self.providers) for command in self.agent_cmds)
        return [*self.named_agents, *scripts]

    @property
    def all_agents(self) -> list[Agent]:
        """Every agent that may run an attempt: the primary ones, a Chief or tester, and
        fallbacks."""
        chief = self.chief
        commands = [
            Agent(label=command, providers=self.providers) for command in self.fallback_cmds
        ]
        agents = self.primary_agents
        if chief and chief.agent_cmd:
            agents.append(Agent(label=chief.agent_cmd, providers=self.providers))
        elif chief:
            agents.append(self._parse_agent(chief.agent) if chief.agent else agents[0])
        elif self.tester_cmd:
            agents.append(Agent(label=self.tester_cmd, providers=self.providers))
        elif self.has_tester:
            agents.append(self._parse_agent(self.tester) if self.tester else agents[0])
        # A handoff may add a name, so those come last.
        return [*agents, *commands, *map(self._parse_agent, self.fallbacks)]

    @property
    def awaits_tests(self) -> bool:
        """Whether it is the tester's turn."""
        return self.has_tester and self.tests is None

    @property
    def testers_tests(self) -> tuple[str, ...]:
        return self.tests.failing if self.tests else ()

    @property
    def reviewer(self) -> Agent | None:
        if self.review_cmd:
            return Agent(label=self.review_cmd, providers=self.providers)
        return self.named_reviewer

    @property
    def repo(self) -> str:
        """The repository that the goal is delivered to: a remote's URL, or a checkout's path."""
        return self.remote_url or self.checkout

    @property
    def revision(self) -> str:
        """The revision of the target that an investigation is about."""
        return (self.investigation and self.investigation.revision) or self.base.commit

    @property
    def scope(self) -> Scope:
        agents = filter(None, [*self.all_agents, self.reviewer])
        providers = tuple(sorted({provider for agent in agents for provider in agent.providers}))
        optional = {Verb.CALL_MODELS: bool(providers), Verb.SEARCH_WEB: self.allow_web}
        optional[Verb.CREATE_ARTIFACT] = bool(self.artifacts)
        optional[Verb.SUBMIT_FINDING] = bool(investigation := self.investigation)
        packages = self.shell.packages if self.allow_installs else ()
        registries = {host for package in packages for host in package.hosts} - set(
            self.allow_hosts
        )
        hosts = (*self.allow_hosts, *sorted(registries))
        destinations = [*providers, *hosts, *(["the web"] if self.allow_web else [])]
        destinations += [host for tool in self.tools.values() for host in tool.hosts]
        destinations += [self.remote] if self.pr or self.cluster else []
        destinations += [f"the targets of {investigation.authorisation}"] if investigation else []
        caveat = "; what is spent or sent cannot be taken back" if destinations else ""
        externality = (
            f"code may be sent to {', '.join(destinations)}" if destinations else "nothing leaves"
        )
        return Scope(
            resources=Resources(
                checkout=self.checkout,
                providers=providers,
                hosts=hosts,
                tools=tuple(self.tools),
                authorisation=investigation.authorisation if investigation else None,
            ),
            verbs=tuple(verb for verb in Verb if optional.get(verb, True)),
            environment=Environment(image=self.image, credential_inside=self.subscription),
            volume=Volume(
                budget=None if self.budget is None else to_micros(self.budget),
                attempts=self.attempts,
                caps=self.caps,
            ),
            duration=self.timeout,
            externality=externality,
            reversibility=self.rollback_plan + caveat,
        )

    @property
    def rollback_plan(self) -> str:
        if self.is_question:
            return "it changes nothing"
        return {
            DeliveryMode.BRANCH: "it adds one branch, which can be deleted",
            DeliveryMode.MERGE: f"it is merged into {self.into}, "
            f"and `purrallel rollback` reverts it",
            DeliveryMode.PULL_REQUEST: f"it opens a pull request for {self.into}, "
            f"which can be closed",
        }[self.way]

    def get_branch_name(self, goal: GoalId) -> str:
        return self.branch_prefix + goal


class PullHead(Model):
    """How an open pull request stood when a revision of it began."""

    head: Commit
    """The tip of its branch on the forge. The revision is only ever pushed on top of this."""
    parent: Commit
    """The commit on top of which new work goes: the head, or the user's own commits on that."""
    conflicts: tuple[str, ...] = ()


class OpenPull(Model):
    """The pull request to which a revision is pushed."""

    url: str
    branch: str
    head: Commit
    accounts: tuple[str, ...] = ()
    """What the agents said of the changes that it has so far."""


class Revision(Model):
    """What a revised goal takes over from the goal that it revises."""

    goal: GoalId
    comments: tuple[str, ...]
    work: Snapshot | None
    parent: Commit | None
    """The delivered commit on top of which new work goes, if there is one."""
    pull: OpenPull | None = add_field(None)
    conflicts: tuple[str, ...] = add_field(())
    """The files in which `work` has conflict markers, for the agent to resolve."""
    partial_work: Snapshot | None = add_field(None)
    """For a retry, work that no agent submitted. It equals `work`, unless the base has moved."""


class Patch(Model):
    """Work made on one base, which git applies to another base or reverts there, with no agent."""

    base: Base
    work: Snapshot
    undo: bool = False
    joins: bool = False
    """Whether this is a task's work, which shares history with the other work being applied."""


class Dispute(Model):
    """An author's claim that one of the tester's tests is wrong."""

    test: DisplayText
    reason: DisplayText


class AcceptedTests(WrittenTests):
    """A tester's tests, which are protected like the base's own and delivered with the change."""

    carry: Patch
    disputes: tuple[Dispute, ...] = ()
    revised: bool = False
    """Whether the user has since asked for changes, which the tests may have to follow."""


class PresentedChange(Model):
    """The change that a person was given to read, or to decide on."""

    work: Snapshot
    attempts: int
    """How many attempts the goal had had by then."""


class Origin(Model):
    """The delivered goal that this one merges or rolls back."""

    goal: GoalId
    carry: Patch
    results: Digest
    """The digest of that goal's check results, which say which tests it fixed."""
    testers_tests: tuple[str, ...] = add_field(())
    """The tests that its tester added, which those results count as the base's."""
