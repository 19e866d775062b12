"""Go modules."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.go.local_modules import WORKSPACE_FILE, relocate_workspace
from purrallel.ecosystems.package_manager import PackageContext, PackageManager, resolve_shim
from purrallel.ecosystems.package_registries import extract_hosts, extract_paths, strip_credentials
from purrallel.models.packages import Package, PackageCache

_SETTINGS = ["GOPROXY", "GOSUMDB", "GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE", "GOFLAGS"]
_SETTINGS += ["CGO_ENABLED", "GOEXPERIMENT"]
_MODULES, _CACHE = "~/go/pkg/mod", "~/.cache/go-build"


class Go(PackageManager):
    name = "go"
    tools = frozenset({"go", "gotestsum", "golangci-lint", "staticcheck"})
    markers = ("go.mod", "go.work")
    locks = ("go.work",)
    manifests = (*markers, "go.sum", "go.work.sum")
    host_variables = ("GOMODCACHE", "GOWORK")
    probe = "! GOPROXY=off go list all 2>&1 > /dev/null | grep GOPROXY=off"

    def get_install_inputs(self, tree: Tree) -> object:
        texts = list(map(tree.text, tree.match_paths(*self.manifests)))
        return any("require" in text for text in texts) and texts

    def inspect(self, context: PackageContext) -> Package:
        go_env = json.loads(context.run_tool("go", "env", "-json") or "{}")
        settings = {name: strip_credentials(go_env[name]) for name in _SETTINGS if go_env.get(name)}
        sum_database = settings.get("GOSUMDB", "off").partition("+")[0]
        root = go_env.get("GOROOT")
        overrides = {"GOCACHE": _CACHE} | ({"GOMODCACHE": _MODULES} if root else {})
        workspace, home_files = go_env.get("GOWORK", ""), {}
        if workspace == "off":
            overrides["GOWORK"] = workspace
        elif workspace and os.path.relpath(workspace, context.path) not in context.tree.paths:
            overrides["GOWORK"], home_files = (
                f"~/{WORKSPACE_FILE}",
                relocate_workspace(Path(workspace)),
            )
        return Package(
            ecosystem=self.name,
            folder=context.directory,
            version=go_env.get("GOVERSION", ""),
            variables=settings | overrides,
            home_files=home_files,
            shown=(*extract_paths([settings.get("GOPROXY", "")]), *filter(None, [root])),
            ahead=resolve_shim("go", f"{root}/bin/go" if root else ""),
            depots=(
                PackageCache(
                    path=_MODULES, source=go_env.get("GOMODCACHE"), lent=True, variable="GOMODCACHE"
                ),
            ),
            caches=(_CACHE,),
            hosts=extract_hosts(
                *settings.values(), "" if sum_database == "off" else f"https://{sum_database}"
            ),
        )

    def get_setup_command(self, package: Package, tree: Tree) -> str:
        return "go mod download -modcacherw"

    def get_seed_globs(self, cache: PackageCache, tree: Tree) -> Iterable[str]:
        sums = "\n".join(map(tree.text, tree.match_paths("go.sum")))
        for module, version in set(re.findall(r"(?m)^([\w./~-]+) (v[\w.+-]+)", sums)):
            escaped = re.sub("[A-Z]", lambda match: f"!{match[0].lower()}", module)
            yield f"cache/download/{escaped}/@v/{version}.*"

    def detect_test_command(self, context: PackageContext) -> str | None:
        return "go test ./..." if "go.mod" in context.tree.paths else "go test work"
