"""Cargo, whether or not rustup installed it."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from purrallel.ecosystems.files import Document, Tree, get_table, parse_toml, read_text, to_list
from purrallel.ecosystems.package_manager import PackageContext, PackageManager
from purrallel.ecosystems.package_registries import (
    extract_hosts,
    extract_paths,
    read_variables,
    strip_credentials,
)
from purrallel.models.packages import Package, PackageCache

_VARIABLES = r"RUST(DOC)?FLAGS|CARGO_(TARGET_\w+_LINKER|REGISTRIES_\w+_INDEX|HTTP_CAINFO)"
_TABLES = ("source", "registries", "target", "alias", "http")


class Cargo(PackageManager):
    name = "cargo"
    tools = frozenset({"cargo", "cargo clippy", "cargo fmt"})
    markers = ("Cargo.toml",)
    locks = ("Cargo.lock",)
    manifests = (*markers, *locks)
    workspace_key = "[workspace]"
    host_variables = ("RUSTUP",)
    probe = "cargo tree --offline --workspace > /dev/null"
    install_variables = {"CARGO_NET_OFFLINE": "false", "CARGO_NET_RETRY": "1"}  # noqa: RUF012

    def get_install_inputs(self, tree: Tree) -> object:
        documents = [tree.toml(path) for path in tree.match_paths("Cargo.toml")]
        tables = [
            t
            for e in documents
            for t in (e, get_table(e, "workspace"), *get_table(e, "target").values())
        ]
        lists = [
            get_table(table, key)
            for table in tables
            for key in get_table(table)
            if key.endswith("dependencies")
        ]
        fetched = [
            pair for table in lists for pair in table.items() if "path" not in get_table(pair[1])
        ]
        return fetched and [
            fetched,
            _read_locked_crates(tree),
            [get_table(document, "patch") for document in documents],
        ]

    def inspect(self, context: PackageContext) -> Package:
        home = Path(os.environ.get("CARGO_HOME") or Path.home() / ".cargo")
        config = parse_toml(read_text(home / "config") or read_text(home / "config.toml"))
        import tomlkit  # Imported here, so that commands start faster.

        settings = tomlkit.dumps(
            strip_credentials({key: config[key] for key in _TABLES if key in config})
        )
        variables = read_variables(_VARIABLES) | {
            "CARGO_HOME": "~/.cargo",
            "CARGO_NET_OFFLINE": "true",
        }
        mounts = list(extract_paths([settings, *variables.values()]))

        offline = {"RUSTUP_AUTO_INSTALL": "0"}
        if rustup := context.run_tool("rustup", "show", "home"):
            # Fixed here, so that no candidate can pick its own compiler.
            active = context.run_tool("rustup", "show", "active-toolchain", **offline).partition(
                " "
            )[0]
            variables |= {"RUSTUP_HOME": rustup, "RUSTUP_TOOLCHAIN": active, **offline}
            mounts += [f"{rustup}/toolchains", f"{rustup}/settings.toml"]

        # Each index names its download host. The default registry is named in Cargo's manual.
        indexes = map(read_text, home.glob("registry/index/*/config.json"))
        default_host = re.search(
            r"<https://([\w.-]+)>", context.run_tool("cargo", "help", "search", PAGER="cat")
        )
        project_files = [
            context.tree.text(".cargo/config.toml"),
            *(str(e) for e in _read_locked_crates(context.tree)),
        ]
        hosts = extract_hosts(settings, *variables.values(), *indexes, *project_files)
        return Package(
            ecosystem=self.name,
            folder=context.directory,
            version=context.run_tool("rustc", "--version", **offline),
            variables=variables,
            home_files={".cargo/config.toml": settings},
            shown=tuple(mounts),
            depots=tuple(
                PackageCache(path=f"~/.cargo/{part}", source=str(home / part), lent=True)
                for part in ("registry", "git")
            ),
            caches=(str(context.path / "target"),),
            hosts=(*hosts, *([f"*.{default_host[1]}:443"] if default_host else [])),
        )

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        return "cargo fetch"

    def get_seed_globs(self, cache: PackageCache, tree: Tree) -> Iterable[str]:
        if cache.path.endswith("git"):
            return ["db"]
        crates = (
            f"{entry.get('name')}-{entry.get('version')}" for entry in _read_locked_crates(tree)
        )
        valid = (crate for crate in crates if re.fullmatch(r"[\w.+-]+", crate))
        return ["index", *(f"cache/*/{crate}.crate" for crate in valid)]

    def clean_cache(self, cache: Path) -> None:
        """Delete the linked programs, or one that a candidate no longer builds would still run."""
        for directory, _, names in os.walk(cache):
            if Path(directory).name in ("debug", "release", "examples"):
                for name in names:
                    Path(directory, name).unlink()

    def detect_test_command(self, context: PackageContext) -> str | None:
        is_workspace = "workspace" in context.tree.toml("Cargo.toml")
        return "cargo test --workspace" if is_workspace else "cargo test"


def _read_locked_crates(tree: Tree) -> list[Document]:
    return [
        entry
        for entry in to_list(tree.toml("Cargo.lock").get("package"))
        if "source" in get_table(entry)
    ]
