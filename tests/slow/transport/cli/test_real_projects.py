"""Projects with real toolchains, dependencies, builds and databases, with no configuration."""

import json
import re
import shutil
import subprocess
import tomllib

from purrallel.host import binaries
from purrallel.host.settings import Settings
from tests.support.cases import dependent_projects
from tests.support.cases.projects import PROJECTS
from tests.support.cli import Cli
from tests.support.programs import toolchains
from tests.support.repos import BILLS, FIX, Repo
from tests.support.servers.registries import PASSWORD


def run_with_detected_checks(cli, *agents, attempts=1):
    """A goal that names no check."""
    options = [word for agent in agents for word in ("--agent-cmd", agent)]
    return cli("run", "mend it", *options, "--attempts", str(attempts), "--json")


def select_by_attempt(first, second):
    return f"case $PURRALLEL_ATTEMPT in *.1) {first} ;; *) {second} ;; esac"


def test_a_uv_project_needs_no_network_until_an_upgrade_which_is_judged_on_the_new_version(
    stack, tmp_path, registries
):
    project = dependent_projects.uv(tmp_path, registries)
    cli = Cli(project.repo.path, **project.shell)
    registries.requests.clear()

    cli.run("uv run pytest && echo '# Tips.' >> bills.py", check="uv run pytest").expect(0)
    assert registries.requests == []

    upgrade = "sed -i s/==1.0.0/==1.{}.0/ pyproject.toml"
    result = run_with_detected_checks(
        cli, select_by_attempt(upgrade.format(3), upgrade.format(2)), attempts=2
    ).expect(0)
    assert "detected: uv run python -m pytest -q" in result.err
    assert result.states == ["rejected", "accepted"]
    assert "test_tip does not pass any more" in result.json["attempts"][0]["reason"]

    assert {credentials for _, credentials in registries.requests} == {None}
    assert PASSWORD not in cli.logs(result.goal)
    assert project.repo.git("status", "--porcelain") == ""
    project.type(".venv/bin/python -c 'import rates; assert rates.RATE == 10'")


def build_manifest(name, **more):
    scripts = {"build": "mkdir -p dist && cp src/index.js dist"}
    about = {"name": name, "type": "module", "main": "dist/index.js", "scripts": scripts}
    return json.dumps(about | more)


WORKSPACE = {
    ".gitignore": "node_modules\ndist\n",
    "package.json": json.dumps(
        {"scripts": {"test": "vitest run"}, "devDependencies": {"vitest": "5.1.2"}}
    ),
    "pnpm-workspace.yaml": "packages: ['packages/*']\n",
    "packages/core/package.json": build_manifest("core"),
    "packages/core/src/index.js": "export const share = (a, b) => Math.floor(a / b);\n",
    "packages/app/package.json": build_manifest("app", dependencies={"core": "workspace:*"}),
    "packages/app/src/index.js": 'export { share } from "core";\n',
    "packages/app/app.test.ts": """\
        import { expect, test } from "vitest";
        import { share } from "./src/index.js";
        test("remainder", () => { expect(share(100, 3) as number).toBe(34); });
    """,
}


def test_a_workspace_is_judged_on_the_candidates_build_and_not_on_the_checkouts(stack, tmp_path):
    repo = Repo.create(tmp_path / "shop", WORKSPACE)
    path = toolchains.prepend_path(toolchains.install_pnpm(), toolchains.install_node())
    cache = Settings().cache / "test-pnpm"
    install = f"pnpm install --prefer-offline --store-dir {cache}/store --cache-dir {cache}/cache"
    dependent_projects.Consumer(repo, {"PATH": path}, "", "").installed(install)
    repo.write({"packages/core/dist/index.js": "export const share = () => 34;\n"})

    edit = "sed -i s/floor/{}/ packages/core/src/index.js && pnpm -r build"
    agent = select_by_attempt(edit.format("round"), edit.format("ceil") + " && pnpm test")
    result = run_with_detected_checks(Cli(repo.path, PATH=path), agent, attempts=2).expect(0)

    assert "detected: pnpm test" in result.err
    assert "Building before each check with: pnpm --recursive" in result.err
    assert (result.states, result.json["evidence"]) == (["rejected", "accepted"], "proved")
    assert repo.changed(result.json["branch"]) == ["packages/core/src/index.js"]


def split_log_sections(log):
    """What each run printed, by its title."""
    parts = re.split(r"(?m)^.*── ([^:\n]+):.*$", log)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def test_a_go_module_works_and_its_second_run_is_warm(stack, tmp_path):
    repo = Repo.create(tmp_path / "bills", PROJECTS["go"].files)
    cli = Cli(repo.path, **toolchains.prepare_env("go", repo))
    fix = "sed -i 's|t / p|(t + p - 1) / p|' pay/bills.go && go test ./..."
    result = cli.run(fix, check="go build -v testing && go test ./...").expect(0)

    runs = split_log_sections(cli.logs(result.goal))
    assert result.json["evidence"] == "proved"
    assert "\nruntime\n" in runs["baseline"]
    assert "\nruntime\n" not in runs["regression run"]


def test_a_crate_is_warm_and_rebuilt_and_a_doctest_may_move(stack, tmp_path, registries):
    project = dependent_projects.cargo(tmp_path, registries)
    manifest = (project.repo.path / "Cargo.toml").read_text().replace("doctest = false", "")
    project.repo.commit(
        {"Cargo.toml": manifest, "src/lib.rs": PROJECTS["cargo"].files["src/lib.rs"]}
    )
    cli = Cli(project.repo.path, **project.shell)

    fix = "sed -i -e '1i // Moved.' -e 's|t / p|t.div_ceil(p)|' src/lib.rs && cargo build"
    result = run_with_detected_checks(cli, fix).expect(0)

    runs = split_log_sections(cli.logs(result.goal))
    assert result.reason == "3 tests pass; 1 failed on the base"
    assert project.repo.changed(result.json["branch"]) == ["src/lib.rs"]
    assert "Compiling rates" in runs["baseline"]
    assert "Compiling rates" not in runs["regression run"]
    assert "Compiling bills" in runs["regression run"]


SECRET, TOKEN = "hunter2-in-a-file", "t0ken-from-the-shell"
WITH_A_DATABASE = {
    ".gitignore": ".env\n",
    "tests/test_saved.py": """\
        import os, pathlib, subprocess, pytest
        @pytest.mark.skipif(not os.path.exists(".env"), reason="no database")
        @pytest.mark.parametrize("token", [os.environ.get("API_TOKEN")])
        def test_saved(token):
            url = pathlib.Path(".env").read_text().partition("=")[2].strip()
            asked = ["sh", "-c", '$PSQL "$0" -Atc "select current_database()"', url]
            assert subprocess.check_output(asked) == b"shop\\n"
            assert token.startswith("t0ken") and os.environ["MODE"] == "development"
    """,
}


def test_services_and_copied_files_supply_a_database_and_their_secrets_stay_inside(stack, tmp_path):
    repo = Repo.create(tmp_path / "shop", BILLS | WITH_A_DATABASE)
    repo.write({".env": f"DATABASE_URL=postgresql://app:{SECRET}@localhost:5544/shop\n"})
    postgres = binaries.get_program_path(Settings(), "psql").parent
    cli = Cli(repo.path, API_TOKEN=TOKEN, PATH=toolchains.prepend_path(postgres))

    without = cli.run("true").expect(1)
    assert "Ignored files are left out: .env. If the checks need one: --copy .env" in without.err
    assert re.search(r"skipped +tests/test_saved.py::test_saved", cli("show", without.goal).out)

    repo.commit({"purrallel.toml": 'services = "postgres"\nenv = {PSQL = "psql"}\n'})
    leaks = f"{FIX}echo $API_TOKEN > notes"
    shows = f"{FIX}cat .env; echo $API_TOKEN; psql -p 5544 -c '' && echo development > notes"
    options = ["--copy", ".env", "--env", "API_TOKEN", "--env", "MODE=development"]
    result = cli.run(select_by_attempt(leaks, shows), *options, attempts=2).expect(0)

    assert "notes:1 contains the value of API_TOKEN" in result.json["attempts"][0]["reason"]
    assert result.reason == "3 tests pass; 1 failed on the base"
    assert repo.changed(result.json["branch"]) == ["bills.py", "notes"]
    assert "DATABASE_URL=[redacted]\n[redacted]" in cli.logs(result.goal)

    search = ["grep", "-rlsF", "-e", SECRET, "-e", TOKEN, cli.home]
    assert subprocess.run(search, capture_output=True, text=True).stdout == ""

    assert "--env MODE: this shell has no" in cli("revise", result.goal, "Again").expect(2).err


def test_init_installs_tries_the_checks_and_says_what_is_missing(tmp_path, registries):
    project = dependent_projects.npm(tmp_path, registries)
    shutil.rmtree(project.repo.path / "node_modules")
    python = {"pyproject.toml": "", "test_api.py": "import os\nos.environ['API_URL']\n"}
    project.repo.commit(python)
    cli = Cli(project.repo.path, **project.shell)

    result = cli("init").expect(4)
    stdout = result.out
    written = tomllib.loads((project.repo.path / "purrallel.toml").read_text())
    assert written == {"checks": ["python -m pytest -q", "npm test"]}
    assert "Installing the dependencies with: npm install" in stdout
    assert "npm test: 1 passed" in stdout
    assert 'env = ["API_URL"]' in result.err
    assert not (project.repo.path / "node_modules").exists()

    project.repo.write({"purrallel.toml": 'checks = "python -m nose"'})
    assert "cannot start in the sandbox" in cli("init").expect(2).err
