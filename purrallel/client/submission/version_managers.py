"""Resolving mise, asdf and direnv at submission. Their shims and hooks need the user's home, so a
sandbox gets the directories and variables that they select."""

import base64
import json
import os
import re
import shutil
import subprocess
import zlib
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

from purrallel.ecosystems.ecosystem import LocalProject
from purrallel.ecosystems.files import Tree, get_table, read_text
from purrallel.models.goals.resolved_spec import Shell
from purrallel.support.text import Notify, format_list

_CONFIG_FILES = (".envrc", "*mise*.toml", "*mise/config*.toml", "*mise/conf.d/*.toml")
_INTERNAL_VARIABLE = re.compile(r"PATH|PS1|_*(MISE|DIRENV)_.*")
_DIRENV_CONFIG = "/purrallel/direnv"
_TIMEOUT_SECONDS = 60


@dataclass
class _Selection:
    """What the managers select in the project's directory."""

    shims: dict[str, list[str]] = field(default_factory=dict)
    """For a directory of shims on `PATH`, the directories that replace it."""
    installations: list[str] = field(default_factory=list)
    exported: dict[str, str] = field(default_factory=dict)
    """The variables that the user's configuration sets. They may be secret."""
    settings: dict[str, str] = field(default_factory=dict)
    """The variables that let a check call the manager itself."""
    files: dict[str, str] = field(default_factory=dict)


def resolve_version_managers(
    project: LocalProject, public: Tree, given_names: Set[str], notify: Notify
) -> Shell:
    """Return `project.shell` without shims. It gets an exported variable only if the value is in
    the configuration files of `public`, the tree that the sandbox sees anyway."""
    shell, selection = project.shell, _Selection()
    for add_selection in (_add_mise, _add_asdf, _add_direnv):
        add_selection(project, selection)

    exported = {k: v for k, v in selection.exported.items() if not _INTERNAL_VARIABLE.fullmatch(k)}
    text = _read_configuration(public) if exported else ""
    roots = [str(project.root), *selection.installations]
    variables = {name: value for name, value in exported.items() if _is_public(value, text, roots)}
    withheld = exported.keys() - variables.keys() - shell.variables.keys()
    if names := sorted(withheld - given_names):
        option = f"--env {names[0]}{'' if names[0] in os.environ else '=VALUE'}"
        notify(
            f"Variables whose values are not committed are left out: {format_list(names)}. "
            f"If the checks need one: {option}"
        )

    path = (entry for name in shell.path for entry in selection.shims.get(name, [name]))
    changes = {
        "path": tuple(dict.fromkeys(path)),
        "variables": shell.variables | variables | selection.settings,
        "installations": tuple(selection.installations),
        "overrides": shell.overrides | selection.files,
    }
    return shell.model_copy(update=changes)


def _add_mise(project: LocalProject, selection: _Selection) -> None:
    shims = {name: _find_shim_target(Path(name)) for name in project.shell.path}
    shims = {name: target for name, target in shims.items() if Path(target).name == "mise"}
    is_used = shims or "__MISE_DIFF" in os.environ or _is_called("mise", project)
    if not is_used or not (mise := next(iter(shims.values()), None) or shutil.which("mise")):
        return
    offline = {"MISE_OFFLINE": "1", "MISE_AUTO_INSTALL": "0", "MISE_EXEC_AUTO_INSTALL": "0"}
    if not (stdout := _run_manager(project, [mise, "env", "--json"], offline)):
        return  # The configuration is not trusted, so the shims fail in the user's shell too.
    selection.exported |= json.loads(stdout)

    tools = json.loads(_run_manager(project, [mise, "ls", "--current", "--json"], offline) or "{}")
    versions = (version for versions in tools.values() for version in versions)
    prefixes = [version["install_path"] for version in versions if version.get("installed")]
    selection.installations += prefixes
    selection.settings |= offline | {"MISE_TRUSTED_CONFIG_PATHS": str(project.root)}
    if prefixes:
        selection.settings["MISE_INSTALLS_DIR"] = str(Path(prefixes[0]).parent.parent)

    added = [
        directory
        for directory in selection.exported.get("PATH", "").split(os.pathsep)
        if os.path.isabs(directory)  # noqa: PTH117
        and (directory not in project.shell.path or directory.startswith(tuple(prefixes)))
    ]
    selection.shims |= dict.fromkeys(shims, added)


def _add_asdf(project: LocalProject, selection: _Selection) -> None:
    for shims in (Path(name) for name in project.shell.path if name.endswith("/shims")):
        if "# asdf-plugin:" not in read_text(next(shims.glob("*"), shims))[:1000]:
            continue
        directories = []
        for line in _run_manager(project, ["asdf", "current"], {}, may_fail=True).splitlines():
            tool, *words = line.split() or [""]
            versions = (word.removeprefix("path:").replace("ref:", "ref-") for word in words)
            # The line ends with the path of the file that sets the versions.
            for prefix in (shims.parent / "installs" / tool / version for version in versions):
                if prefix.is_dir():
                    selection.installations.append(str(prefix))
                    directories += [*prefix.glob("bin"), *sorted(prefix.glob("*/bin"))] or [prefix]
        if directories:
            selection.shims[str(shims)] = list(map(str, directories))


def _add_direnv(project: LocalProject, selection: _Selection) -> None:
    if _is_called("direnv", project):
        allow_list = f"[whitelist]\nprefix = [{json.dumps(str(project.root), ensure_ascii=False)}]"
        selection.files[f"{_DIRENV_CONFIG}/direnv.toml"] = allow_list
        selection.settings["DIRENV_CONFIG"] = _DIRENV_CONFIG
    try:
        diff = json.loads(zlib.decompress(base64.urlsafe_b64decode(os.environ["DIRENV_DIFF"])))
    except KeyError, ValueError, zlib.error:
        return
    selection.exported |= {
        name: os.environ[name] for name in get_table(diff, "n") if name in os.environ
    }


def _find_shim_target(directory: Path) -> str:
    """Return the program to which the entries of a `shims` directory link, or else ""."""
    entries = directory.glob("*") if directory.name == "shims" else ()
    return next((str(directory / entry.readlink()) for entry in entries if entry.is_symlink()), "")


def _is_called(program: str, project: LocalProject) -> bool:
    recipes = (project.tree.text(name) for name in ("Makefile", "justfile", "package.json"))
    texts = (*project.commands, *recipes) if shutil.which(program) else ()
    return any(re.search(rf"\b{program} ", text) for text in texts)


def _run_manager(
    project: LocalProject, command: list[str], variables: Mapping[str, str], may_fail: bool = False
) -> str:
    """Return the command's output, or "" if it fails. With `may_fail`, any exit code will do."""
    try:
        process = subprocess.run(
            command,
            cwd=project.cwd,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
        )
    except OSError, subprocess.TimeoutExpired:
        return ""
    return process.stdout.decode(errors="replace") if may_fail or not process.returncode else ""


def _read_configuration(tree: Tree) -> str:
    """Return the text of the managers' files, and of the dotenv files that are tracked."""
    return "\n".join(map(tree.text, tree.match_paths(*_CONFIG_FILES, ".env", ".env.*", "*.env")))


def _is_public(value: str, configuration: str, roots: list[str]) -> bool:
    """Whether `value` consists of committed text and of paths that the sandbox sees."""
    if not value.isprintable():
        return False
    if value.startswith(tuple(roots)) and os.path.lexists(value):
        return True
    parts = re.split("|".join(map(re.escape, [*roots, str(Path.home())])), value)
    return all(part.strip("/:") in configuration for part in parts)
