"""JavaScript and TypeScript on Node: four package managers, four test runners, and the linters."""

from purrallel.ecosystems.ecosystem import Ecosystem, Launcher, ToolchainRules
from purrallel.ecosystems.node import links
from purrallel.ecosystems.node.bun import Bun
from purrallel.ecosystems.node.npm import Npm
from purrallel.ecosystems.node.pnpm import Pnpm
from purrallel.ecosystems.node.yarn import Yarn

_FLAGS = "-[rsy]|--(yes|no|no-install|recursive|silent|workspaces)"
_VALUED = "--(package|filter|workspace|reporter)"

ECOSYSTEM = Ecosystem(
    check_rules=f"{__name__}.checks:RULES",
    managers=(Yarn(), Bun(), Pnpm(), Npm()),
    launchers=(
        Launcher(
            "node",
            flags="--(experimental-(vm-modules|strip-types)|no-warnings|enable-source-maps)",
            value_options="-r|--(require|import|loader|env-file|test-reporter)",
            no_script="-[cep]?|--(eval|print|test|run)",
            is_interpreter=True,
        ),
        Launcher("npm|pnpm|yarn", ("exec|dlx",), _FLAGS, _VALUED, cwd="-C|--dir|--cwd"),
        Launcher("npx|pnpx|bunx", flags=_FLAGS, value_options=f"-p|{_VALUED}", command="-c|--call"),
        Launcher("cross-env|c8|nyc", value_options="-r|--reporter"),
    ),
    toolchain=ToolchainRules(
        markers=("include/node",),
        dependency_directories={
            "node_modules": (".cache", ".vite", ".vite-temp", ".vitest", ".tmp")
        },
        temporary_files=(".husky", "~/.npm"),
        generated=("*-lock.json", "*-lock.yaml", ".pnp.*js", ".pnp.data.json"),
        path_dependencies=links.find_path_dependencies,
        build_outputs=links.list_build_outputs,
    ),
)
