"""Resolving check settings against a checkout and this shell, into a `ValidationConfig`."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from purrallel.client.submission.detection.package_finder import (
    create_finder,
    detect_build,
    inspect_packages,
)
from purrallel.client.submission.detection.worktree_include import find_included_files
from purrallel.client.submission.extras import list_files_to_copy, read_extras, report_ignored_files
from purrallel.client.submission.hidden_files import collect_hidden_files
from purrallel.client.submission.path_dependencies import add_path_dependencies
from purrallel.client.submission.script_secrets import require_no_secrets
from purrallel.client.submission.version_managers import resolve_version_managers
from purrallel.credentials.providers import list_shell_secrets
from purrallel.ecosystems.ecosystem import LocalProject
from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.registry import find_dependency_directories, list_toolchains
from purrallel.git.checkout import Checkout
from purrallel.git.git import SUBMODULE, TreeEntry
from purrallel.git.packs.packing import Packer
from purrallel.host.network import NetworkConfig
from purrallel.models.errors import BadInput
from purrallel.models.goals.goal_file import DEFAULTS_FILE, find_defaults_file, with_defaults
from purrallel.models.goals.resolved_spec import Shell, ValidationConfig
from purrallel.models.goals.spec import SERVICES, CheckSettings, CheckSpec
from purrallel.models.ids import Digest
from purrallel.models.keys import Extras
from purrallel.models.packages import Package
from purrallel.models.states import Role
from purrallel.sandbox.toolchain.programs import ProgramCollector
from purrallel.support.redaction import redact_fields
from purrallel.support.text import Notify, format_list

TOOLCHAIN_VARIABLES = ["LANG", "LC_ALL", "LC_CTYPE", "TZ", "CC", "CXX"]
TOOLCHAIN_VARIABLES += ["TERM", "COLORTERM", "TERMINFO", "TERMINFO_DIRS"]
TOOLCHAIN_VARIABLES += [name for rules in list_toolchains() for name in rules.inherited]


class ConfigResolver:
    """Call the public methods in their order here, or `resolve` for all after `apply_defaults`."""

    def __init__(
        self, spec: CheckSpec, directory: Path, notify: Notify, *, takes_work_tree: bool = False
    ) -> None:
        """Artifacts are written to `directory`."""
        self.directory, self.notify, self._takes_work_tree = directory, notify, takes_work_tree
        self.checkout = checkout = Checkout.discover(spec.repo)
        if not _is_utf8(str(checkout.root / checkout.subdirectory)):
            raise BadInput(f"The path {checkout.root} is not UTF-8. Move or rename the checkout.")
        self.commit = checkout.resolve(spec.base)
        self.tree = checkout.git.read_tree(self.commit)
        self._dependencies = list(filter(_is_utf8, find_dependency_directories(checkout)))
        readable_tree = _to_readable_tree(checkout, self.tree)
        self.finder = create_finder(checkout, readable_tree, self._dependencies, self.commit)
        self.packer, self._explicit_env = Packer(directory, notify), spec.env
        self.files: dict[Digest, Path] = {}

    def apply_defaults[S: CheckSpec](self, spec: S, *, report_checks: bool = True) -> S:
        """Fill the unset fields of `spec` from the base's `purrallel.toml`."""
        checkout, has_checks = self.checkout, bool(spec.checks)
        if path := find_defaults_file(checkout.subdirectory, self.tree):
            spec = with_defaults(spec, checkout.git.read_blob(self.tree[path].object), self.notify)
            if spec.checks and report_checks and not has_checks:
                self.notify(f"Using the checks in {path}: {format_list(spec.checks)}")
        elif (checkout.root / checkout.subdirectory / DEFAULTS_FILE).exists():
            self.notify(f"{DEFAULTS_FILE} is not in the base, so it is not used. Commit it first.")
        return spec

    def read_extras[S: CheckSpec](self, spec: S) -> S:
        """Set `extras`, and return `spec` with only the names of its variables and copied files."""
        # Values from the base's purrallel.toml are not secret, and stay in the config.
        entries = {entry.partition("=")[0]: entry for entry in spec.env}
        env = {k: v for k, v in entries.items() if v in self._explicit_env or "=" not in v}
        self._public_env = {k: v.partition("=")[2] for k, v in entries.items() if k not in env}
        copies = list_files_to_copy(spec.copies, self.checkout, self.tree)
        present = [*self._dependencies, *self.tree]
        copies += find_included_files(self.checkout, spec, copies, present, self.notify)
        self.extras: Extras = read_extras(env.values(), copies, self.checkout, self.commit)
        return spec.model_copy(update={"env": tuple(env), "copies": tuple(copies)})

    def redact_secrets[T](self, value: T, secrets: Collection[str]) -> T:
        """A secret that the shell expanded into `value` would be stored, and seen in sandboxes."""
        redacted = redact_fields(value, [*secrets, *list_shell_secrets()])
        if redacted == value:
            return value
        if redact_fields(value, self.extras.secrets) != redact_fields(value, ()):
            self.notify(
                "A value of --env or --copy was taken out of the goal's text. Write '$NAME' there."
            )
        else:
            self.notify(
                "A provider's key or another secret was taken out of the goal's text. "
                "If the sandbox needs it, pass it with --env NAME."
            )
        return redacted

    def collect_programs[S: CheckSpec](
        self, spec: S, task_checks: Sequence[str] = (), review_cmd: str | None = None
    ) -> S:
        """Set `programs` from the commands of `spec`, and return `spec` with its detected build."""
        services = [service for service in spec.services if service not in SERVICES]
        setup_commands = [*(spec.setup or ()), *(spec.build or ()), *services]
        checks = [*spec.checks, *task_checks]
        self._commands = [*checks, *setup_commands]
        matches = self.finder.find_packages(self._commands)
        if spec.build is None and (build := detect_build(matches, self.finder)):
            self.notify(f"Building before each check with: {format_list(build)}")
            spec = spec.model_copy(update={"build": tuple(build)})
        self._packages = inspect_packages(matches, in_image=spec.is_self_contained)

        # A file of --copy may hold secrets, so it is never uploaded as a command's script.
        self.programs = programs = ProgramCollector(
            self.checkout,
            {*self.tree, *spec.copies},
            self.directory,
            in_image=spec.is_self_contained,
        )
        may_exist_later = bool(spec.setup or spec.build) or any(
            package.installed is None for package in self._packages
        )
        for command in filter(None, [*checks, review_cmd]):
            programs.add(command, Role.VALIDATOR, may_be_generated=may_exist_later)
        for command in setup_commands:
            is_first = command in (spec.setup or ())[:1]  # No earlier step can create its program.
            for role in (Role.VALIDATOR, Role.PROPOSER):
                programs.add(command, role, may_be_generated=not is_first, kind="command")
        return spec

    def build_config(
        self,
        spec: CheckSpec,
        secrets: Collection[str],
        tools: Sequence[str] = (),
        hook_scripts: Mapping[Path, Path] | None = None,
    ) -> ValidationConfig:
        """Set `files`, and return the config. `packer` has yet to pack its base."""
        checkout, tree, notify, programs = self.checkout, self.tree, self.notify, self.programs
        commit, copies = self.commit, list(spec.copies)
        hidden = collect_hidden_files(spec, checkout, commit, copies, self.directory, notify)
        scripts = {**programs.scripts, **hidden.scripts, **(hook_scripts or {})}
        require_no_secrets(scripts, secrets, spec.allow_secrets, checkout, commit)
        self.files = programs.files | hidden.files

        copied = (
            os.path.relpath(p.path, checkout.root) for p in (*programs.copied, *hidden.copied)
        )
        provided = {
            *self._dependencies,
            *copies,
            *copied,
            *map(os.path.normpath, spec.hidden_files),
        }
        uncommitted = [] if self._takes_work_tree else checkout.list_uncommitted()
        if omitted := [path for path in uncommitted if path.rstrip("/") not in provided]:
            notify(f"Uncommitted changes are left out: {format_list(omitted)}.")
        report_ignored_files(checkout, copies, notify)

        tools = [*programs.tools, *hidden.tools, *tools]
        shell = _capture_shell(tools, self._dependencies, self._packages, self._public_env)
        if not spec.is_self_contained:
            cwd = checkout.root / checkout.subdirectory
            project = LocalProject(checkout.root, cwd, self.finder.tree, shell, self._commands)
            public = (
                self.finder.tree if self._takes_work_tree else _to_readable_tree(checkout, tree)
            )
            shell = resolve_version_managers(
                project, public, {*spec.env, *self._public_env}, notify
            )
            shell = add_path_dependencies(replace(project, shell=shell), tree)

        return ValidationConfig(
            **{name: getattr(spec, name) for name in CheckSettings.model_fields},
            checkout=str(checkout.root),
            folder=checkout.subdirectory,
            base=self.packer.add_base(checkout.git, commit, tree, checkout.read_private_ignores()),
            shell=shell,
            programs=tuple(programs.copied),
            hidden_programs=tuple(hidden.copied),
        )

    def resolve(self, spec: CheckSpec) -> ValidationConfig:
        spec = self.read_extras(spec)
        spec = self.collect_programs(self.redact_secrets(spec, self.extras.secrets))
        return self.build_config(spec, [*self.extras.secrets, *list_shell_secrets()])


def _to_readable_tree(checkout: Checkout, tree: Mapping[str, TreeEntry]) -> Tree:
    files = {path for path, entry in tree.items() if entry.mode != SUBMODULE and _is_utf8(path)}
    return Tree(
        files, lambda path: checkout.git.read_blob(tree[path].object).decode(errors="replace")
    )


def _capture_shell(
    tools: list[str], dependencies: list[str], packages: tuple[Package, ...], fixed: dict[str, str]
) -> Shell:
    path = [os.path.abspath(directory) for directory in os.get_exec_path()]  # noqa: PTH100 (keeps links)
    return Shell(
        home=str(Path.home()),
        path=tuple(dict.fromkeys(filter(_is_utf8, path))),
        variables={name: os.environ[name] for name in TOOLCHAIN_VARIABLES if name in os.environ},
        given=fixed,
        authorities=NetworkConfig.from_environment().authorities,
        tools=tuple(dict.fromkeys(tools)),
        dependencies=tuple(dependencies),
        packages=packages,
    )


def _is_utf8(name: str) -> bool:
    return not re.search("[\ud800-\udfff]", name)
