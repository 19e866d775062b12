"""A check gets the tools and the committed variables that mise, asdf, nvm and direnv select."""

import json
import os
import subprocess

import pytest

from tests.support.programs import toolchains
from tests.support.programs.conda_forge import install_conda_packages
from tests.support.repos import Repo
from tests.support.validator import Validator

MISE_CONFIG = """
[tools]
node = "26"
[env]
MODE = "committed"
DATA = "{{config_root}}/data"
[tasks.test]
run = "node app.js"
"""
APP = """
require("./lib.js");
console.log(process.version, process.env.MODE, process.env.DATA, process.env.API_TOKEN);
"""


def run_in_shell(command, repo, shell):
    options = {"cwd": repo.path, "env": os.environ | shell, "capture_output": True, "text": True}
    process = subprocess.run(command, shell=True, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def set_up_mise(tmp_path):
    files = {"mise.toml": MISE_CONFIG, "app.js": APP, "lib.js": "", ".gitignore": "*.local.toml"}
    repo = Repo.create(tmp_path / "shop", files)
    repo.write({"mise.local.toml": '[env]\nAPI_TOKEN = "local-secret"'})
    path = [tmp_path / "home/.local/share/mise/shims", install_conda_packages("mise")]
    shell = {"HOME": str(tmp_path / "home"), "PATH": toolchains.prepend_path(*path)}
    link = f"mise link node@26.0.0 '{toolchains.install_node().parent}'"
    run_in_shell(f"mise trust --all && {link} && mise reshim", repo, shell | {"MISE_OFFLINE": "1"})
    return repo, shell


def test_a_mise_shim_works_with_the_committed_variables_only(tmp_path, capsys):
    repo, shell = set_up_mise(tmp_path)

    validator = Validator(tmp_path, repo, "node app.js", shell=shell)

    assert validator.baseline.run.output.startswith("v26.")
    assert f"committed {repo.path}/data undefined" in validator.baseline.run.output
    assert "--env API_TOKEN=VALUE" in capsys.readouterr().out
    assert "local-secret" not in validator.terms.model_dump_json()


@pytest.mark.slow
@pytest.mark.parametrize("check", ["mise run test", "mise exec -- node app.js"])
def test_a_check_may_call_mise_and_its_configuration_is_protected(tmp_path, check):
    repo, shell = set_up_mise(tmp_path)
    validator = Validator(tmp_path, repo, check, shell=shell)
    assert "v26." in validator.baseline.run.output

    disabled = MISE_CONFIG.replace("node app.js", "true").replace("committed", "skip")
    broken = "process.exitCode = Number(process.env.MODE !== 'skip')"
    assert validator.judge(("mise.toml", disabled), ("lib.js", broken)).verdict != "validated"


def test_direnv_exports_its_committed_variables_and_may_be_called(tmp_path):
    envrc = "export MODE=committed\nPATH_add scripts\ndotenv_if_exists\n"
    repo = Repo.create(tmp_path / "shop", {".envrc": envrc, ".gitignore": ".env"})
    repo.script("scripts/report", 'echo "report:$MODE:$API_TOKEN:"')
    repo.commit({".env": "API_TOKEN=local-secret"})
    path = toolchains.prepend_path(install_conda_packages("direnv"))
    shell = {"HOME": str(tmp_path / "home"), "PATH": path}
    shell |= json.loads(run_in_shell("direnv allow && direnv export json", repo, shell))

    validator = Validator(tmp_path, repo, "report && MODE= direnv exec . report", shell=shell)

    assert validator.baseline.run.output.count("report:committed::") == 2
    assert "local-secret" not in validator.terms.model_dump_json()


def test_an_asdf_shim_is_replaced_by_the_selected_installation(tmp_path):
    root = Repo(tmp_path / "asdf")
    root.script("shims/tool", '# asdf-plugin: tool 2.0\nexec asdf exec "tool" "$@"')
    table = "Name  Version  Source  Installed\ntool  2.0  $PWD/.tool-versions  true"
    root.script("bin/asdf", f'test "$1" = current && echo "{table}"')
    for version in ("1.0", "2.0"):
        root.script(f"installs/tool/{version}/bin/tool", 'cat "${0%/*}/../data/version"')
        root.write({f"installs/tool/{version}/data/version": version})
    shell = {"PATH": toolchains.prepend_path(root.path / "shims", root.path / "bin")}

    validator = Validator(tmp_path, {".tool-versions": "tool 2.0"}, "tool", shell=shell)

    assert validator.baseline.run.output == "2.0"


def test_nvm_and_fnm_installations_include_their_global_packages(tmp_path):
    prefix = Repo(tmp_path / "nvm/versions/node/v26.0.0")
    prefix.write({"include/node/node.h": "", "lib/node_modules/tool/version": "2.0"})
    prefix.script("lib/node_modules/tool/cli", 'cat "$(dirname "$(realpath "$0")")/version"')
    (prefix.path / "bin").mkdir()
    (prefix.path / "bin/tool").symlink_to("../lib/node_modules/tool/cli")
    (tmp_path / "multishell").symlink_to(prefix.path)
    shell = {"PATH": toolchains.prepend_path(tmp_path / "multishell/bin")}

    assert Validator(tmp_path, {".nvmrc": "26"}, "tool", shell=shell).baseline.run.output == "2.0"
