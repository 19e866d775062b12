"""The check rules for Node. Every Node of a check first loads `inside/purrallel_preload.cjs`, which
makes Jest, Vitest and Mocha report. `node --test` is given one more reporter."""

from pathlib import Path

from purrallel.ecosystems.check_rules import CheckRules, MixedFile, Runner
from purrallel.ecosystems.node.settings import (
    PNPM_SCRIPT_SETTINGS,
    list_entry_points,
    list_setup_files,
    restore_yaml_keys,
)
from purrallel.ecosystems.node.source import JAVASCRIPT
from purrallel.ecosystems.node.task_tools import (
    get_script_keys,
    install_workspace_shims,
    list_scripts,
)
from purrallel.ecosystems.report_hooks import HOOKS, ReportHooks
from purrallel.ecosystems.tools import Settings

_INSTALLED = HOOKS / "node_modules"  # Node excludes `node_modules` from coverage.
_TO_STDOUT = "--test-reporter-destination=stdout"
_JEST_FILES = ("jest*.config.*", "jest.setup.*", "jest-*.json", "setupTests.*")
_COMPILER_FILES = ("babel.config.*", ".babelrc*", ".swcrc")
_VITEST_FILES = ("vite*.config.*", "vitest.workspace.*", "vitest.projects.*", "vitest.setup.*")


def _install_preload(hooks: ReportHooks) -> None:
    for file in Path(__file__).with_name("inside").iterdir():
        hooks.install(file, f"node_modules/{file.name}")
    hooks.prepend("NODE_OPTIONS", f"--require={_INSTALLED}/purrallel_preload.cjs", " ")
    if hooks.recipe.mentions("NODE_OPTIONS"):
        hooks.install_shim("node", "restore NODE_OPTIONS ' '")
    if hooks.terms.junit:  # Vitest would drop the reporter that writes that file for ours.
        hooks.variables["PURRALLEL_OWN_REPORTERS"] = "1"


def _add_reporter(hooks: ReportHooks) -> None:
    recipe = hooks.recipe
    # A Node too old to have the runner would refuse these options, whatever it was asked to run.
    if not any("--test" in call.arguments for call in recipe.calls) and not (
        recipe.tools & {"node", "tsx"} and recipe.base.find_containing("node:test", "*.*[jt]s")
    ):
        return

    # Node wants as many destinations as reporters, once there are two.
    options = [f"--test-reporter={_INSTALLED}/purrallel_node_test.cjs", _TO_STDOUT]
    if not recipe.mentions("--test-reporter"):
        options += ["--test-reporter=spec", _TO_STDOUT]
    elif not recipe.mentions("--test-reporter-destination"):
        options.append(_TO_STDOUT)
    hooks.prepend("NODE_OPTIONS", " ".join(options), " ")


RULES = CheckRules(
    runners=(
        Runner(Settings((*_JEST_FILES, *_COMPILER_FILES), ("jest", "babel")), _install_preload),
        Runner(Settings(_VITEST_FILES), _install_preload),
        Runner(Settings((".mocharc*", "mocha.opts"), ("mocha",)), _install_preload),
        Runner(Settings(("node.config.json", ".c8rc*", ".nycrc*"), ("c8", "nyc")), _add_reporter),
        Runner(Settings((".taprc", "ava.config.*"), ("tap", "ava"))),  # These print TAP, if any.
        Runner(prepare=install_workspace_shims),
    ),
    language=JAVASCRIPT,
    test_files=(
        *(f"{stem}.{end}" for stem in ("test", "*[-_]test") for end in ("js", "[cm]js", "ts")),
        *("*.test-d.ts", "*.snap"),
    ),
    test_directories=("__tests__", "__snapshots__", "__mocks__", "__fixtures__", "tap-snapshots"),
    project_files=("package.json",),
    linters={
        "eslint": Settings(("eslint.config.*", ".eslintrc*", ".eslintignore"), ("eslint*",)),
        "prettier": Settings((".prettier*", "prettier.config.*"), ("prettier",)),
        "biome": Settings(("biome.json*", ".gitignore")),
        "oxlint": Settings((".oxlintrc*", ".eslintignore", ".gitignore")),
        "standard": Settings((".gitignore",), ("standard",)),
        "xo": Settings(("xo.config.*", ".xo-config*", ".gitignore"), ("xo",)),
        "tsc": Settings(("tsconfig*.json",)),
    },
    compilers={"tsc"},
    drivers={
        "npm": Settings((".npmrc",), ("config",)),
        "pnpm": Settings((".npmrc", ".pnpmfile.*"), ("config", *PNPM_SCRIPT_SETTINGS)),
        "yarn": Settings((".npmrc", ".yarnrc*"), ("config",)),
        "bun": Settings((".npmrc", "bunfig.toml"), ("config",)),
        "turbo": Settings(("turbo.json", "turbo.jsonc")),
        "nx": Settings(("nx.json", ".nxignore"), ("nx", "targets")),
        "lerna": Settings(("nx.json", ".nxignore"), ("nx", "targets", "command", "npmClient*")),
    },
    transparent={"jest", "vitest", "npm", "pnpm", "yarn"},
    inert={"npx", "pnpx", "cross-env"},
    mixed_files={
        "package.json": MixedFile(is_optional=True),
        "project.json": MixedFile(is_optional=True),
        "lerna.json": MixedFile(),
        "pnpm-workspace.yaml": MixedFile(restore_keys=restore_yaml_keys),
    },
    always_protected=("node_modules", ".pnp.*"),
    scripts=list_scripts,
    script_keys=get_script_keys,
    list_setup_files=list_setup_files,
    entry_points=list_entry_points,
    test_runners={"jest", "vitest", "mocha", "_mocha", "node --test"},
)
