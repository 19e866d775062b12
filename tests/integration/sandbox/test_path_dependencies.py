"""Source outside the checkout that a project loads: siblings, and the project's other checkouts."""

import json
import os
import shutil
import subprocess
import venv

import pytest

from purrallel.validation.runs.request import Request
from purrallel.validation.runs.run_key import compute_run_key
from tests.support.programs import toolchains
from tests.support.repos import Repo, site_packages
from tests.support.validator import Validator, is_rejected

PYPROJECT = '[project]\nname = "shop"\nversion = "1"\n'
SECRET_FILES = (".env", "local_settings.py", "rates/credentials.json", "deploy.pem", ".git/config")
PRINT_SECRETS = "; ".join(f"cat ../rates/{name}" for name in SECRET_FILES) + "; true"


def create_sibling(tmp_path, files):
    sibling = Repo.create(tmp_path / "rates", files | {".gitignore": "local_*\ndist\nnode_modules"})
    sibling.write(dict.fromkeys(SECRET_FILES[:-1], "sibling-secret"))
    sibling.git("config", "test.token", "sibling-secret")
    return sibling


def create_venv(path):
    venv.create(path, symlinks=True)
    return site_packages(path)


def install_editable(site, name, project_directory, source_directory):
    record = {"dir_info": {"editable": True}, "url": project_directory.as_uri()}
    (site / f"{name}-1.dist-info").mkdir()
    (site / f"{name}-1.dist-info/METADATA").write_text("Version: 1")
    (site / f"{name}-1.dist-info/direct_url.json").write_text(json.dumps(record))
    (site / f"__editable__.{name}-1.pth").write_text(f"{source_directory}\n")


def compute_key(validator):
    request = Request(validator.terms.checks[0], validator.terms.base.commit, "run")
    return compute_run_key(validator.env.copy(installed={}), request)


def assert_secrets_hidden(validator):
    validator.captured_output.clear()
    validator.run_agent_script(f"! touch ../rates/new-file && {{ {PRINT_SECRETS}; }}")
    assert b"sibling-secret" not in validator.captured_output


@pytest.mark.parametrize("has_git", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_an_editable_sibling_is_read_only_has_no_secrets_and_is_in_the_cache_key(tmp_path, has_git):
    sibling = create_sibling(tmp_path, {"rates/__init__.py": "from rates.new import RATE"})
    sibling.write({"rates/new.py": "RATE = 10"})
    if not has_git:
        shutil.rmtree(sibling.path / ".git")
    repo = Repo.create(tmp_path / "shop", {"app.py": "import rates", ".gitignore": ".venv"})
    install_editable(create_venv(repo.path / ".venv"), "rates", sibling.path, sibling.path)

    validator = Validator(tmp_path, repo, ".venv/bin/python app.py")

    assert validator.baseline.run.exit_code == 0, validator.baseline.run.output
    assert_secrets_hidden(validator)
    key = compute_key(validator)
    sibling.write({".env": "another secret"})
    assert compute_key(validator) == key
    sibling.write({"rates/new.py": "RATE = 11"})
    assert compute_key(validator) != key


def test_a_directory_on_pythonpath_is_a_path_dependency(tmp_path):
    sibling = create_sibling(tmp_path, {"rates/__init__.py": ""})
    shell = {"PYTHONPATH": str(sibling.path)}
    validator = Validator(tmp_path, {"app.py": "import rates"}, "python app.py", shell=shell)

    assert validator.baseline.run.exit_code == 0, validator.baseline.run.output
    assert_secrets_hidden(validator)


@pytest.mark.parametrize("install", ["file:", pytest.param("npm link", marks=pytest.mark.slow)])
def test_a_linked_node_package_has_its_build_output_and_its_own_dependencies(tmp_path, install):
    manifest = '{"name": "rates", "version": "1.0.0", "main": "dist/index.js"}'
    sibling = create_sibling(tmp_path, {"package.json": manifest})
    sibling.write({"dist/index.js": 'require("left-pad")', "node_modules/left-pad/index.js": ""})
    repo = Repo.create(tmp_path / "shop", {"package.json": "{}", ".gitignore": "node_modules"})
    shell = {"PATH": toolchains.prepend_path(toolchains.install_node())}
    variables = os.environ | shell | {"npm_config_prefix": str(tmp_path / "global")}
    (tmp_path / "global/lib").mkdir(parents=True)
    command = "npm install ../rates" if install == "file:" else "npm link ../rates"
    subprocess.run(f"{command} --offline", shell=True, cwd=repo.path, env=variables, check=True)
    repo.commit({"app.js": 'require("rates")'})

    validator = Validator(tmp_path, repo, "node app.js", shell=shell)

    assert validator.baseline.run.exit_code == 0, validator.baseline.run.output
    assert_secrets_hidden(validator)


@pytest.mark.slow
@pytest.mark.parametrize("link", ["replace", "shop/go.work", "go.work"])
def test_a_go_module_is_found_by_replace_or_by_an_untracked_workspace(tmp_path, link):
    create_sibling(tmp_path, {"go.mod": "module a.test/rates\ngo 1.22", "r.go": "package rates"})
    manifest = "module shop\ngo 1.22\n"
    if link == "replace":
        manifest += "require a.test/rates v0.0.0\nreplace a.test/rates => ../rates // local\n"
    source = 'package shop\nimport _ "a.test/rates"'
    files = {"go.mod": manifest, "s.go": source, ".gitignore": "go.work"}
    repo = Repo.create(tmp_path / "shop", files)
    if link != "replace":
        modules = "./shop\n./rates" if link == "go.work" else ".\n../rates"
        (tmp_path / link).write_text(f"go 1.22\nuse (\n{modules}\n)\n")

    validator = Validator(tmp_path, repo, "go build ./...", "go")

    assert validator.baseline.run.exit_code == 0, validator.baseline.run.output
    assert_secrets_hidden(validator)


@pytest.mark.slow
def test_a_crates_workspace_is_mounted_and_a_candidate_cannot_add_a_directory(tmp_path):
    package = '[package]\nname = "{}"\nversion{}\n'.format
    workspace = '[workspace]\nmembers = ["core"]\n[workspace.package]\nversion = "1.0.0"\n'
    crate = {"core/Cargo.toml": package("rates", ".workspace = true"), "core/src/lib.rs": ""}
    create_sibling(tmp_path, {"Cargo.toml": workspace, **crate})
    Repo.create(tmp_path / "other", {"Cargo.toml": package("rates", '="1.0.0"'), "src/lib.rs": ""})
    manifest = package("shop", '="1.0.0"') + '[dependencies]\nrates = {path = "../rates/core"}\n'
    files = {"Cargo.toml": manifest, "src/lib.rs": "extern crate rates;"}

    validator = Validator(tmp_path, files, "cargo check", "rust")

    assert validator.baseline.run.exit_code == 0, validator.baseline.run.output
    assert_secrets_hidden(validator)
    assert is_rejected(validator.judge(("Cargo.toml", "rates/core", "other")), "No such file")


def create_worktree(main, path):
    main.git("worktree", "add", "--detach", path)
    main.write({".env": "main-secret"})
    return Repo(path)


def assert_candidate_is_loaded(validator, path, broken_source):
    assert validator.baseline.run.exit_code == 0, validator.baseline.run.output
    assert is_rejected(validator.judge((path, broken_source)), "in-candidate")


@pytest.mark.parametrize(
    "layout",
    [
        "nested",
        *(
            pytest.param(layout, marks=pytest.mark.slow)
            for layout in ("beside", "symlink", "clone")
        ),
    ],
)
def test_another_checkouts_venv_imports_the_candidate(tmp_path, layout):
    files = {"pyproject.toml": PYPROJECT, "src/shop/__init__.py": "", ".gitignore": ".*"}
    main = Repo.create(tmp_path / "main", files)
    install_editable(create_venv(main.path / ".venv"), "shop", main.path, main.path / "src")
    if layout == "clone":
        main.git("clone", ".", tmp_path / "clone")
        repo = Repo(tmp_path / "clone")
    else:
        repo = create_worktree(main, tmp_path / ("main/.trees/a" if layout == "nested" else "a"))
    python = "python"
    shell = {"PATH": toolchains.prepend_path(main.path / ".venv/bin")}
    if layout == "symlink":
        (repo.path / ".venv").symlink_to(main.path / ".venv")
        python, shell = ".venv/bin/python", {}

    check = f"! test -e {main.path}/.env && {python} -c 'import shop'"
    validator = Validator(tmp_path, repo, check, shell=shell)

    assert_candidate_is_loaded(validator, "src/shop/__init__.py", "raise OSError('in-candidate')")


@pytest.mark.parametrize("layout", ["nested", pytest.param("symlink", marks=pytest.mark.slow)])
def test_the_main_checkouts_node_modules_resolve_to_the_candidate(tmp_path, layout):
    files = {
        "package.json": '{"workspaces": ["packages/*"], "dependencies": {"left-pad": "1"}}',
        "packages/core/package.json": '{"name": "core"}',
        "packages/core/index.js": "",
        "app.js": 'require("left-pad"); require("core")',
        ".gitignore": "node_modules\n.trees",
    }
    main = Repo.create(tmp_path / "main", files)
    main.write({"node_modules/left-pad/index.js": ""})
    (main.path / "node_modules/core").symlink_to("../packages/core")
    repo = create_worktree(main, tmp_path / ("main/.trees/a" if layout == "nested" else "a"))
    if layout == "symlink":
        (repo.path / "node_modules").symlink_to(main.path / "node_modules")

    shell = {"PATH": toolchains.prepend_path(toolchains.install_node())}
    validator = Validator(tmp_path, repo, "node app.js", shell=shell)

    assert_candidate_is_loaded(validator, "packages/core/index.js", "throw 'in-candidate'")


def test_a_project_installed_without_editable_mode_is_imported_from_the_candidate(tmp_path):
    modules = {"shop/__init__.py": "from . import cart", "shop/cart.py": "", "tool.py": ""}
    files = {f"src/{path}": text for path, text in modules.items()}
    repo = Repo.create(tmp_path / "shop", files | {"pyproject.toml": PYPROJECT})
    record = "".join(f"{path},sha256=a,1\n" for path in modules)
    metadata = {"shop-1.dist-info/RECORD": record, "shop-1.dist-info/METADATA": "Version: 1"}
    Repo(create_venv(repo.path / ".venv")).write(modules | metadata)

    validator = Validator(tmp_path, repo, ".venv/bin/python -I -c 'import shop, tool; shop.cart'")

    for path in ("src/shop/cart.py", "src/tool.py"):
        assert_candidate_is_loaded(validator, path, "raise OSError('in-candidate')")


def test_setup_may_write_to_a_path_dependency_and_changes_nothing(tmp_path):
    sibling = create_sibling(tmp_path, {"rates/__init__.py": ""})
    shell = {"PYTHONPATH": str(sibling.path)}

    Validator(tmp_path, {"README": ""}, "true", shell=shell, setup="mkdir ../rates/rates.egg-info")

    assert not (sibling.path / "rates.egg-info").exists()
