"""Resolving a `GoalSpec` for submission. Most bad input is rejected here, with no stack."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from purrallel.client.submission import clusters
from purrallel.client.submission.agent_selection import require_ready, select_agent, select_reviewer
from purrallel.client.submission.commit_settings import CommitReader
from purrallel.client.submission.config_resolver import ConfigResolver
from purrallel.client.submission.destinations import read_promoter_secrets, resolve_destinations
from purrallel.client.submission.detection.check_selection import with_detected_checks
from purrallel.client.submission.questions import to_question_spec
from purrallel.client.submission.user_agent_config import iter_server_commands, read_agent_configs
from purrallel.credentials.providers import read_keyring
from purrallel.git.packs.packing import Packer
from purrallel.models.errors import BadInput
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.goals.spec import (
    NO_AGENT,
    NON_VALIDATION_FIELDS,
    NOT_IN_INVESTIGATIONS,
    Criteria,
    GoalSpec,
)
from purrallel.models.ids import Digest
from purrallel.models.keys import Keyring
from purrallel.models.snapshots import Pack
from purrallel.models.states import Role
from purrallel.support.text import Notify


@dataclass(frozen=True)
class Submission:
    terms: ResolvedSpec
    files: Mapping[Digest, Path]
    """The artifacts that `spec` refers to."""
    keyring: Keyring
    packer: Packer | None = None
    """What packs the base, if that has yet to be done."""

    def pack_base(self, stored: Sequence[Pack] = ()) -> Self:
        assert self.packer is not None
        base, files = self.packer.pack(self.terms.base, stored)
        terms = self.terms.model_copy(update={"base": base})
        return replace(self, terms=terms, files={**files, **self.files}, packer=None)


def prepare(spec: GoalSpec, directory: Path, notify: Notify) -> Submission:
    """Like `draft_submission`, but pack the whole base, sharing no stored packs."""
    return draft_submission(spec, directory, notify).pack_base()


def draft_submission(spec: GoalSpec, directory: Path, notify: Notify) -> Submission:
    """Read the checkout and the environment, and write the files to upload to `directory`.

    The base is not packed yet, since that depends on what its project has stored.
    """
    if spec.schedule:
        raise BadInput("This goal has a schedule. Use `purrallel submit FILE`, or `Core.schedule`.")
    resolver = ConfigResolver(spec, directory, notify)
    checkout, commit, spec = resolver.checkout, resolver.commit, _apply_defaults(spec, resolver)
    if spec.cluster:
        clusters.require_environment(spec)

    spec = resolver.read_extras(spec)
    keyring = read_keyring(subscription=spec.subscription)
    if set(keyring.secrets) & set(resolver.extras.variables.values()):
        notify("--env puts a provider's key into the sandbox, where agents can read it.")
    keyring = keyring.model_copy(update={"extras": resolver.extras})

    spec = select_agent(spec, keyring, notify)
    spec = select_reviewer(spec, keyring, notify)
    require_ready(spec, keyring)
    delivery = resolve_destinations(spec, checkout, commit, notify)
    agent_configs = read_agent_configs(spec, str(checkout.root), notify)
    promoter = read_promoter_secrets(spec, delivery["github"])
    keyring = keyring.model_copy(update={"promoter": promoter, "brought": agent_configs})
    spec, delivery = resolver.redact_secrets((spec, delivery), keyring.secrets)

    task_checks = [check for task in spec.tasks for check in task.checks]
    spec = resolver.collect_programs(spec, task_checks, spec.review_cmd)
    programs = resolver.programs
    chief = [spec.chief.agent_cmd] if spec.chief and spec.chief.agent_cmd else []
    for agent in (*spec.agent_cmds, *chief, *filter(None, [spec.tester_cmd]), *spec.fallback_cmds):
        programs.add(agent, Role.PROPOSER)
    for command in iter_server_commands(agent_configs):
        programs.add(command, Role.PROPOSER, kind="MCP server")
    for tool in spec.tools.values():
        for command in filter(None, [tool.command, tool.observe]):
            programs.add(command, Role.PROMOTER)

    reader = CommitReader(spec, checkout, resolver.tree, directory, notify)
    commits = reader.read()
    config = resolver.build_config(spec, keyring.secrets, reader.tools, reader.scripts)
    # git cannot keep a branch `purrallel` beside branches under `purrallel/`.
    has_ref_clash = checkout.git.resolve_commit("refs/heads/purrallel")
    fields: dict[str, Any] = dict(
        {name: getattr(spec, name) for name in Criteria.model_fields} | dict(config) | delivery,
        shell=config.shell.model_copy(update={"hook_store": reader.hook_store}),
        author=reader.get_identity("author"),
        commits=commits,
        branch_prefix="purrallel-" if has_ref_clash else "purrallel/",
        providers=keyring.providers,
    )
    resolved = ResolvedSpec(
        **clusters.relocate_fields(fields, checkout) if spec.cluster else fields
    )
    return Submission(resolved, resolver.files | reader.files, keyring, resolver.packer)


def strip_agent_settings(spec: GoalSpec) -> GoalSpec:
    """Pin the agent and delivery fields, for a goal that only validates and merges a branch."""
    blank = GoalSpec(objective=spec.objective, agent_cmds=NO_AGENT, no_verify=True, no_sign=True)
    fields = NON_VALIDATION_FIELDS | {"merge", "pr", "cluster", "review_cmd"}
    return spec.model_copy(update={name: value for name, value in blank if name in fields})


def _apply_defaults(spec: GoalSpec, resolver: ConfigResolver) -> GoalSpec:
    """Fill in the defaults from the base's `purrallel.toml`, and detect any missing checks."""
    if spec.draft and "pr" not in spec.model_fields_set:
        spec = spec.model_copy(update={"pr": True})
    if spec.investigation:  # Pin these, or a default could open a way round the authorisation.
        spec = spec.model_copy(update={key: getattr(spec, key) for key in NOT_IN_INVESTIGATIONS})
    spec = resolver.apply_defaults(spec, report_checks=not spec.is_question)
    if spec.is_question:
        return to_question_spec(spec)
    if spec.investigation:
        return spec
    return with_detected_checks(resolver.finder, spec, resolver.notify)
