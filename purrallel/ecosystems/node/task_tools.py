"""The package scripts that a check reaches, and the shims that keep a workspace run going.

Task tools that run on Node are configured by `inside/purrallel_task_tools.cjs`.
"""

import posixpath
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from purrallel.ecosystems.files import Files, get_table
from purrallel.ecosystems.report_hooks import ReportHooks
from purrallel.ecosystems.tools import Call

_MONOREPO_TOOLS = {"turbo", "lerna", "nx"}
_SCRIPT_RUNNERS = {"npm", "pnpm", "yarn", "bun", "node", *_MONOREPO_TOOLS}
_SCRIPT_RUNNERS |= {"npm-run-all", "run-s", "run-p", "concurrently"}
_PACKAGE_FILTER = re.compile(r"-[rwFC]|--(rec|work|filt|pref|dir|cwd)|--parallel|works|recursive$")
_MULTIPLE_SCRIPTS = re.compile(f"{_PACKAGE_FILTER.pattern}|--sequential")
_SHELL_VARIABLES = ("npm_config_script_shell", "pnpm_config_script_shell", "YARN_SCRIPT_SHELL")
_SHELL_SETTING = re.compile(r"(?i)script-?shell|shell-?emulator")


def install_workspace_shims(hooks: ReportHooks) -> None:
    managers = {
        call.tool
        for call in hooks.recipe.calls
        if call.tool in ("pnpm", "yarn", "bun")
        and any(map(_MULTIPLE_SCRIPTS.match, call.arguments))
    }
    if not managers:
        return
    for manager in managers:
        hooks.install_shim(manager, Path(__file__).with_name("workspace_shim.sh").read_text())

    tree = hooks.recipe.base.tree
    settings_paths = tree.match_paths(".npmrc", ".yarnrc", "pnpm-workspace.yaml")
    if not any(_SHELL_SETTING.search(tree.text(path)) for path in settings_paths):
        shell_path = hooks.install(Path(__file__).with_name("script_shell.sh"))
        (hooks.hooks / shell_path.name).chmod(0o755)
        hooks.variables |= dict.fromkeys(_SHELL_VARIABLES, str(shell_path))


def get_script_keys(call: Call) -> set[str]:
    """Return globs for the package scripts that `call` may reach, with their `pre` and `post`."""
    if call.tool not in _SCRIPT_RUNNERS or call.script:
        return set()
    words = {"test" if word == "t" else word.removeprefix("npm:") for word in call.arguments}
    if call.tool in _MONOREPO_TOOLS:  # As in `--targets=lint,test`, `app#test` and `app:test`.
        words |= {part for word in words for part in re.split(r"[=,#]", word)}
        words |= {word.partition(":")[2] for word in words}
    names = [word for word in words if word[:1].isalpha()]
    return {f"scripts/{prefix}{name}" for name in names for prefix in ("", "pre", "post")}


def list_scripts(call: Call, base: Files) -> Iterator[tuple[str, str]]:
    """Yield each command that `call` may run, with its working directory."""
    globs, call_directory = get_script_keys(call), posixpath.normpath(call.directory) + "/"
    # Where a call filters a workspace's packages, the scripts of all of them are followed.
    is_recursive = call.tool in _MONOREPO_TOOLS or any(map(_PACKAGE_FILTER.match, call.arguments))
    for path in base.tree.match_paths("package.json") if globs else ():
        directory = posixpath.dirname(path)
        if is_recursive or not directory or call_directory.startswith(f"{directory}/"):
            for name, command in get_table(base.json(path), "scripts").items():
                if any(fnmatchcase(f"scripts/{name}", glob) for glob in globs):
                    yield str(command), directory

    for path in base.tree.match_paths("project.json") if call.tool == "nx" else ():
        for name in get_table(project := base.json(path), "targets"):
            target = get_table(project, "targets", name)
            options = get_table(target, "options")
            command = target.get("command") or options.get("command")
            if command and f"scripts/{name}" in globs:
                directory = str(options.get("cwd", ""))
                yield str(command), directory.replace("{projectRoot}", posixpath.dirname(path))
