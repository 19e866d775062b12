"""The files that the settings of Node's test runners load, and a package's entry points.

Jest, Vitest, Mocha and Node also report what they load at run time, which covers computed values.
"""

import json
import posixpath
import re
from collections.abc import Collection, Iterator

from purrallel.ecosystems.files import Files, get_table
from purrallel.ecosystems.node.source import resolve_module
from purrallel.models.results.evidence import RunnerConfig

PNPM_SCRIPT_SETTINGS = ("nodeOptions", "scriptShell", "shellEmulator", "pnpmfile", "tasks")
"""The keys of pnpm-workspace.yaml that change how scripts run."""

# A list in brackets, a YAML block sequence, or the rest of the line.
_VALUE = r"""['"]?[ \t]*[:=][ \t]*(\[[^]]*|(?:\s*\n[ \t]*- .*)+|.*)"""
_BUNDLER_SETTING = re.compile(
    r"\b(?:setupFiles\w*|global(?:Setup|Teardown)|test(?:Environment|Runner)|snapshotSerializers"
    rf"|reporters|preset|environment){_VALUE}"
)
_RUNNER_SETTING = re.compile(
    r"\b(?:require|import|file|reporter|ui|loader|extends|preload|before|after|node-?(?:option|arg)s?"
    rf"|nodeArguments|test-global-setup|env-file[\w-]*){_VALUE}"
)
_SETTINGS = (
    (
        _BUNDLER_SETTING,
        ("jest*.config.*", "jest*.json", "vite*.config.*", "vitest.workspace.*"),
        ("jest",),
    ),
    (
        _RUNNER_SETTING,
        (".mocharc*", "node.config.json", ".nycrc*", ".taprc", "ava.config.*", "bunfig.toml"),
        ("mocha", "nyc", "tap", "ava"),
    ),
)
_NEXT_KEY = re.compile(r""",\s*['"]?[\w-]+['"]?\s*:""")
_PATH = re.compile(r"(?:<rootDir>/)?([\w@.][\w@./+-]*)")


def list_setup_files(base: Files, survey: RunnerConfig) -> Iterator[str]:
    for module in (*survey.loaded, *_list_configured_modules(base)):
        yield from resolve_module(module)


def _list_configured_modules(base: Files) -> Iterator[str]:
    for pattern, globs, package_keys in _SETTINGS:
        for path, text in _read_settings(base, globs, package_keys).items():
            # On one line, the next setting's value may be the source under test.
            values = (_NEXT_KEY.split(value)[0] for value in pattern.findall(text))
            for name in _PATH.findall(" ".join(values)):
                module = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
                if "/" in name or module in base.entries:
                    yield module


def _read_settings(
    base: Files, globs: tuple[str, ...], package_keys: tuple[str, ...]
) -> dict[str, str]:
    texts = base.read_texts(base.tree.match_paths(*globs))
    for path in base.tree.match_paths("package.json"):
        texts[path] = json.dumps(
            [get_table(base.json(path), key) for key in package_keys], indent=0
        )
    return texts


def restore_yaml_keys(base: str, candidate: str, keys: Collection[str]) -> str | None:
    """Return `candidate` with the top-level `keys` of `base`, or None if it already has those."""
    names = "|".join(re.escape(key) for key in keys if key in PNPM_SCRIPT_SETTINGS)
    if not names:
        return None
    block = re.compile(rf"(?m)^(?:{names}) *:.*(?:\n(?:[ \t#-].*|$))*\n?")
    remainder = block.sub("", candidate)
    if re.search(rf"\b({names})['\"]? *:", remainder):  # A quoted key, or flow style.
        return None if candidate == base else base
    expected = [text.strip() for text in block.findall(base)]
    actual = [text.strip() for text in block.findall(candidate)]
    return None if expected == actual else "\n".join([remainder, *expected, ""])


def list_entry_points(base: Files) -> Iterator[str]:
    for path in base.tree.match_paths("package.json"):
        package = base.json(path)
        values = [package.get(key) for key in ("main", "module", "exports", "bin")]
        values += [
            package.get("main", "index"),
            get_table(package, "scripts").get("start", "server.js"),
        ]
        for name in _PATH.findall(json.dumps(values)):
            module = posixpath.normpath(posixpath.join(posixpath.dirname(path), name))
            yield from (file for file in resolve_module(module) if file in base.entries)
