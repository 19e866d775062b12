"""For each ecosystem, a project that depends on `rates`, installed as its user would have."""

import json
import os
import subprocess
from dataclasses import dataclass

from tests.support.programs import toolchains
from tests.support.repos import Repo
from tests.support.servers.registries import PASSWORD, RATES

PYTHON = {
    "bills.py": "from rates import RATE\ndef tip(total): return total * RATE // 100\n",
    "tests/test_bills.py": "from bills import tip\ndef test_tip(): assert tip(200) == 20\n",
    ".gitignore": ".venv\n",
}
_PYPROJECT = """\
[project]
name = "bills"
version = "0.1.0"
requires-python = ">=3.11"
dependencies = ["rates==1.0.0"]

[dependency-groups]
dev = ["pytest; sys_platform == 'linux'"]

[tool.pytest.ini_options]
pythonpath = ["."]
"""
_NODE = {
    "bills.test.js": 'require("node:test")("tip", () => { '
    'require("node:assert").equal(require("rates").rate, 10); });\n',
    "package.json": json.dumps(
        {"name": "bills", "scripts": {"test": "node --test"}, "dependencies": {"rates": "1.0.0"}}
    ),
    ".gitignore": "node_modules\n",
}


@dataclass
class Consumer:
    repo: Repo
    shell: dict[str, str]
    """Its user's variables, with the address of a registry and a password for it."""
    check: str
    manifest: str
    """The file in which the only `1.0.0` is the version of `rates`."""

    def type(self, command):
        variables = os.environ | self.shell
        process = subprocess.run(
            command, shell=True, cwd=self.repo.path, env=variables, capture_output=True
        )
        assert process.returncode == 0, (process.stdout + process.stderr).decode()
        return self

    def installed(self, command):
        self.type(command).repo.commit({})
        return self


def _create_consumer(directory, files, check, manifest, **shell):
    (home := directory / "home").mkdir()
    return Consumer(
        Repo.create(directory / "bills", files), {"HOME": str(home), **shell}, check, manifest
    )


def pip(directory, registries):
    """Create a project whose virtual environment is active, outside the checkout, and has no
    pip."""
    files = PYTHON | {"requirements.txt": "rates==1.0.0\nunbuildable==2\n"}
    path = toolchains.prepend_path(directory / "env/bin")
    index = f"{registries.authenticated_url}/python"
    shell = {"PATH": path, "PIP_INDEX_URL": index, "PIP_CONFIG_FILE": os.devnull}
    consumer = _create_consumer(
        directory, files, "python -m pytest -q", "requirements.txt", **shell
    )
    uv = toolchains.install_uv() / "uv"
    return consumer.type(
        f"{uv} venv ../env && {uv} pip install -p ../env -i {index} pytest rates==1.0.0"
    )


def uv(directory, registries):
    files = PYTHON | {
        "pyproject.toml": f"{_PYPROJECT}[tool.uv]\nenvironments = [\"sys_platform == 'linux'\"]\n"
    }
    path = toolchains.prepend_path(toolchains.install_uv())
    shell = {"PATH": path, "UV_DEFAULT_INDEX": f"{registries.authenticated_url}/python"}
    return _create_consumer(directory, files, "uv run pytest", "pyproject.toml", **shell).installed(
        "uv sync"
    )


def poetry(directory, registries):
    settings = f"""\
[tool.poetry]
package-mode = false
source = [{{name = "ours", url = "{registries.url}/python"}}]
dependencies = {{python = ">=3.11", rates = "1.0.0"}}
"""
    test = """\
        import unittest, rates
        class Tip(unittest.TestCase):
            def test_tip(self): assert rates.RATE == 10
    """
    files = {"pyproject.toml": settings, "test_bills.py": test}
    shell = {
        "PATH": toolchains.prepend_path(toolchains.install_poetry()),
        "POETRY_KEYRING_ENABLED": "0",
    }
    check = "poetry run python -m unittest"
    return _create_consumer(directory, files, check, "pyproject.toml", **shell).installed(
        "poetry install"
    )


def npm(directory, registries, tool="npm", programs=toolchains.install_node, extra_files=None):
    path = toolchains.prepend_path(programs(), toolchains.install_node())
    consumer = _create_consumer(
        directory, _NODE | (extra_files or {}), f"{tool} run test", "package.json", PATH=path
    )
    url = f"{registries.url}/npm/"
    settings = f"registry={url}\n{url.removeprefix('http:')}:_authToken={PASSWORD}\n"
    (directory / "home/.npmrc").write_text(f"{settings}audit=false\nupdate-notifier=false\n")
    consumer.shell["NPM_CONFIG_REGISTRY"] = url
    consumer.shell["XDG_CACHE_HOME"] = str(
        directory / "home/.cache"
    )  # As root, Yarn 1 ignores HOME.
    return consumer.installed(f"{tool} install")


def pnpm(directory, registries):
    return npm(directory, registries, "pnpm", toolchains.install_pnpm)


def bun(directory, registries):
    return npm(directory, registries, "bun", toolchains.install_bun)


def yarn(directory, registries):
    settings = {".yarnrc": f'registry "{registries.url}/npm/"\ndisable-self-update-check true\n'}
    return npm(directory, registries, "yarn", toolchains.install_yarn, settings)


def later_yarn(directory, registries, linker="node-modules"):
    settings = {"npmRegistryServer": f"{registries.url}/npm", "nodeLinker": linker}
    settings |= {"unsafeHttpWhitelist": ["127.0.0.1"], "enableTelemetry": False}
    extra_files = {
        ".yarnrc.yml": json.dumps(settings),
        ".gitignore": "node_modules\n.yarn\n.pnp.*\n",
    }
    return npm(
        directory,
        registries,
        "yarn",
        toolchains.install_yarn_berry,
        extra_files | {"yarn.lock": ""},
    )


def plug_and_play(directory, registries):
    return later_yarn(directory, registries, "pnp")


def go(directory, registries):
    test = """\
        package bills
        import ("testing"; "rates.test/rates")
        func Test_tip(t *testing.T) { if rates.Rate != 10 { t.Fatal("wrong") } }
    """
    files = {
        "go.mod": "module bills\ngo 1.22\nrequire rates.test/rates v1.0.0\n",
        "a_test.go": test,
    }
    shell = {
        "GOPROXY": (registries.folder / "go").as_uri(),
        "GOSUMDB": "off",
        "GOFLAGS": "-modcacherw",
    }
    consumer = _create_consumer(
        directory, files, "go test ./...", "go.mod", **toolchains.prepare_env("go", None) | shell
    )
    # go.sum lists every version, and the module cache has only the first.
    get = f"GOMODCACHE={directory}/all go get rates.test/rates"
    fetch = "; ".join(f"{get}@v{version}" for version in reversed(RATES))
    return consumer.installed(f"{fetch}; go mod download")


def cargo(directory, registries):
    files = {
        "Cargo.toml": '[package]\nname = "bills"\nversion = "0.1.0"\nedition = "2021"\n'
        '[lib]\ndoctest = false\n[dependencies]\nrates = "=1.0.0"\n',
        "src/lib.rs": "#[test]\nfn test_tip() { assert_eq!(rates::RATE, 10); }\n",
    }
    consumer = _create_consumer(
        directory, files, "cargo test", "Cargo.toml", **toolchains.prepare_env("rust", None)
    )
    (home := directory / "home/.cargo").mkdir()
    (home / "config.toml").write_text(
        f'[source.crates-io]\nreplace-with = "ours"\n'
        f'[registries.ours]\nindex = "sparse+{registries.url}/cargo/"\ntoken = "{PASSWORD}"\n'
    )
    return consumer.installed("cargo fetch")
