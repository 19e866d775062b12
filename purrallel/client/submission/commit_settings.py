"""Reading the user's git settings that affect a commit, and reporting the unsupported ones."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from purrallel.ecosystems.shell_parser import parse_calls
from purrallel.git.checkout import Checkout
from purrallel.git.git import TreeEntry
from purrallel.git.user_git import find_signing_error
from purrallel.models.errors import BadInput, Unavailable
from purrallel.models.goals.resolved_spec import Author, CommitSettings
from purrallel.models.goals.spec import GoalSpec
from purrallel.models.ids import Digest
from purrallel.models.states import DeliveryMode
from purrallel.sandbox.toolchain.programs import read_shebang
from purrallel.support.files import hash_file
from purrallel.support.text import Notify, format_list
from purrallel.support.units import MIB, format_size

_COMMIT_HOOKS = ("pre-commit", "prepare-commit-msg", "commit-msg")
_SKIPPED_HOOKS = ("post-commit", "post-merge", "pre-push", "reference-transaction")
_HOOK_CONFIG_KEY = re.compile(r"commit\.cleanup|core\.(commentchar|whitespace)|hooks\.\w+")
_MAX_HOOK_FILES, _MAX_HOOK_BYTES = 500, 64 * MIB


@dataclass
class CommitReader:
    spec: GoalSpec
    checkout: Checkout
    tree: Mapping[str, TreeEntry]
    directory: Path
    """Where the hooks are copied to."""
    notify: Notify
    files: dict[Digest, Path] = field(default_factory=dict)
    scripts: dict[Path, Path] = field(default_factory=dict)
    tools: list[str] = field(default_factory=list)
    """The installed programs that the hooks name by their paths."""
    hook_store: str | None = None
    """The pre-commit framework's cache directory."""

    @cached_property
    def _config(self) -> dict[str, str]:
        entries = (entry.partition("\n") for entry in self.checkout.git.list_user_config())
        return {key: _decode(value) if has_value else "true" for key, has_value, value in entries}

    def _is_enabled(self, key: str, default: str = "false") -> bool:
        return self._config.get(key, default).lower() not in ("false", "no", "off", "0", "")

    def get_identity(self, role: str) -> Author:
        """Return the `author` or the `committer`, by git's own order of precedence."""

        def get_field(name: str, default: str) -> str:
            variable = _decode(os.environ.get(f"GIT_{role}_{name}".upper(), ""))
            settings = (self._config.get(f"{section}.{name}") for section in (role, "user"))
            return next(filter(None, [variable, *settings]), default)

        email = get_field("email", _decode(os.environ.get("EMAIL", "")) or "purrallel@localhost")
        return Author(name=get_field("name", "Purrallel"), email=email)

    def read(self) -> CommitSettings:
        config, root = self._config, self.checkout.root
        git_dir = root / self.checkout.git.run_text("rev-parse", "--git-common-dir")
        default = Path(
            os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/attributes"
        )
        drivers = (re.fullmatch(r"filter\.(.+)\.(clean|process)", k) for k in config if config[k])
        settings = CommitSettings(
            committer=self.get_identity("committer"),
            author_date=_decode(os.environ.get("GIT_AUTHOR_DATE", "")),
            committer_date=_decode(os.environ.get("GIT_COMMITTER_DATE", "")),
            encoding=config.get("i18n.commitencoding", "UTF-8"),
            config={key: value for key, value in config.items() if _HOOK_CONFIG_KEY.fullmatch(key)},
            normalises_line_ends=self._is_enabled("core.autocrlf"),
            trusts_file_modes=self._is_enabled("core.filemode", "true"),
            attributes=_read_file(git_dir / "info/attributes"),
            global_attributes=_read_file(self._get_path("core.attributesfile", default)),
            filters=tuple(sorted({match[1] for match in drivers if match} - {"lfs"})),
            is_signed=self._is_signed(),
        )
        self._report_filters(settings)
        return self._with_hooks(settings, self._get_path("core.hookspath", git_dir / "hooks"))

    def _get_path(self, key: str, default: Path) -> Path:
        named = os.path.expanduser(self._config.get(key, default))  # noqa: PTH111 (never raises)
        return Path(os.path.normpath(self.checkout.root / named))

    def _is_signed(self) -> bool:
        spec = self.spec
        if spec.no_sign or not self._is_enabled("commit.gpgsign"):
            return False
        if spec.cluster:
            reason = "commit.gpgSign is set, but a cluster's workers do not have your key."
        elif not (
            reason := find_signing_error(self.checkout.root, self.get_identity("committer")) or ""
        ):
            return True
        elif (
            spec.way is not DeliveryMode.BRANCH
        ):  # You can still sign a branch, but not what has landed.
            raise Unavailable(f"{reason} To deliver an unsigned commit, add --no-sign.")
        self.notify(f"{reason} This goal's commit will not be signed.")
        return False

    def _report_filters(self, settings: CommitSettings) -> None:
        blobs = [e.object for path, e in self.tree.items() if path.endswith(".gitattributes")]
        texts = [_decode(data) for data in self.checkout.git.read_small_blobs(blobs, MIB).values()]
        text = "\n".join([*texts, settings.attributes, settings.global_attributes])
        used = set(re.findall(r"(?m)^[^#\n]*\sfilter=(\S+)", text)) - {"lfs"}
        usable = set() if self.spec.cluster else set(settings.filters)
        if names := sorted(used & usable):
            self.notify(
                f"Agents and checks see the files under the git filter {format_list(names)} "
                f"as they are "
                "stored. What agents write there goes through your filter."
            )
        if names := sorted(used - usable):
            where = "on a cluster" if self.spec.cluster else "in this checkout"
            self.notify(
                f"The git filter {format_list(names)} is not set up {where}, so it cannot run."
            )

    def _with_hooks(self, settings: CommitSettings, hooks: Path) -> CommitSettings:
        if self.spec.no_verify:
            return settings
        # git-lfs's own hooks are left out, since Purrallel moves LFS files itself.
        present = [
            name for name in (*_COMMIT_HOOKS, *_SKIPPED_HOOKS) if _is_active_hook(hooks, name)
        ]
        skipped = [
            name
            for name in present
            if name in _SKIPPED_HOOKS and "git lfs" not in _read_file(hooks / name)
        ]
        if skipped:
            self.notify(
                f"These git hooks will not run in your checkout: {format_list(skipped, 4)}."
            )
        if not set(present) & set(_COMMIT_HOOKS):
            return settings

        root = self.checkout.root
        inside = os.path.relpath(hooks, root)
        hooks_path = ".git/user-hooks" if inside.partition("/")[0] == ".." else inside
        copies, scripts = dict[str, Digest](), set[str]()
        for path in self._list_hook_files(hooks):
            name = os.path.normpath(Path(hooks_path, path.relative_to(hooks)))
            scripts.update(self._collect_programs(_read_file(path), path))
            if name not in self.tree:
                shutil.copyfile(path, copy := self.directory / f"hook-{len(copies)}")
                copies[name] = hash_file(copy)
                self.files[copies[name]] = self.scripts[path] = copy

        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        store = Path(os.environ.get("PRE_COMMIT_HOME") or cache / "pre-commit").absolute()
        if ".pre-commit-config.yaml" in self.tree and store.is_dir():
            self.hook_store = str(store)
        names = format_list([name for name in present if name in _COMMIT_HOOKS])
        self.notify(f"Your git hooks will run in the sandbox: {names}. To skip them: --no-verify")
        updates = {"hooks_folder": hooks_path, "hook_files": copies}
        return settings.model_copy(update=updates | {"hook_scripts": tuple(sorted(scripts))})

    def _list_hook_files(self, hooks: Path) -> list[Path]:
        """The hooks that shape a commit, and the files beside them, which they may use."""
        paths, total = [], 0
        for path in hooks.rglob("*"):
            if path.suffix == ".sample" or path.name in _SKIPPED_HOOKS or not path.is_file():
                continue
            if ".git" in path.relative_to(hooks).parts:
                continue
            if path.name in _COMMIT_HOOKS and not os.access(path, os.X_OK):
                continue
            paths.append(path)
            total += path.stat().st_size
            if len(paths) > _MAX_HOOK_FILES or total > _MAX_HOOK_BYTES:
                raise BadInput(
                    f"{hooks} is over the limit of {_MAX_HOOK_FILES} files or "
                    f"{format_size(_MAX_HOOK_BYTES)} for hooks. Shrink it, or add --no-verify."
                )
        return sorted(paths)

    def _collect_programs(self, text: str, hook: Path) -> Iterator[str]:
        """Add the programs that `hook` runs to `tools`, and yield the base's files that it runs."""
        named = re.findall(r"(?m)^INSTALL_PYTHON='?([^'\n]+)", text)  # The pre-commit framework's.
        self.tools += [*named, *map(str, filter(None, [read_shebang(hook)]))]
        for call in parse_calls(text):
            for word in filter(None, (call.program, call.script)):
                if (path := os.path.normpath(Path(call.directory, word))) in self.tree:
                    yield path


def _is_active_hook(hooks: Path, name: str) -> bool:
    # husky installs every hook, and each only runs the project's script of its name, if any.
    is_idle = hooks.name == "_" and (hooks / "h").exists() and not (hooks.parent / name).exists()
    return os.access(hooks / name, os.X_OK) and not is_idle


def _decode(raw: str | bytes) -> str:
    return os.fsencode(raw).decode(errors="replace").replace("\0", "")


def _read_file(path: Path) -> str:
    if not (os.access(path, os.R_OK) and path.is_file()):
        return ""
    with path.open("rb") as file:
        return _decode(file.read(MIB))
