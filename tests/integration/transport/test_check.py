"""`purrallel check` validates the user's work with no agent or stack, and modifies nothing."""

import json
import re
import subprocess
from pathlib import Path

import pytest

from tests.support.cli import PROGRAM, Cli
from tests.support.repos import CHECK, FIXED, QUICK_CHECK, TESTS


@pytest.fixture
def run_check(repo, tmp_path):
    cli = Cli(repo.path, PURRALLEL_HOME=str(tmp_path / "home"))
    yield lambda *arguments, command=QUICK_CHECK: cli("check", "--check", command, *arguments)
    assert not (tmp_path / "home/postgres").exists()


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_the_work_tree_is_validated_and_not_modified(run_check, repo, tmp_path):
    repo.write({"staged": "1", "bills.py": "from fixed import split\n"})
    repo.git("add", "staged")
    repo.write({"fixed.py": FIXED, "node_modules/a/index.js": ""})
    before = read_files(repo.path)

    report = (
        run_check("--json", "--markdown", tmp_path / "summary.md", command=CHECK).expect(0).json
    )

    assert (report["evidence"], report["proved_by"], report["commit"]) == ("proved", "base", None)
    assert [change["path"] for change in report["work"]["changes"]] == [
        "bills.py",
        "fixed.py",
        "staged",
    ]
    assert read_files(repo.path) == before
    assert "1 failed on the base" in (tmp_path / "summary.md").read_text()


def test_a_branch_is_validated_from_its_merge_base(run_check, repo):
    merge_base = repo.git("rev-parse", "HEAD")
    repo.git("switch", "-c", "fix")
    repo.commit({"bills.py": FIXED})
    repo.git("switch", "main")
    repo.commit({"later": ""})

    report = run_check("fix", "--json").expect(0).json
    assert (report["base"], report["commit"]) == (merge_base, repo.git("rev-parse", "fix"))
    assert "reused from the result cache" in run_check("fix").expect(0).out

    repo.git("switch", "fix")
    repo.git("merge", "--no-edit", "main")
    assert [change["path"] for change in run_check("--json").json["work"]["changes"]] == [
        "bills.py"
    ]


def test_a_weakened_test_is_rejected_and_the_documented_hook_blocks(repo, tmp_path):
    repo.commit({"purrallel.toml": f'checks = ["{CHECK}"]\nagents = ["claude"]\nmerge = true\n'})
    repo.write({"tests/test_bills.py": TESTS.replace("== 100", "<= 100")})
    repo.write({"purrallel.toml": 'checks = ["true"]'})
    page = (Path(__file__).parents[3] / "docs/check.md").read_text()
    settings = json.loads(re.search(r"(?s)```json\n(.*?)```", page)[1])
    command = settings["hooks"]["Stop"][0]["hooks"][0]["command"].replace("purrallel", str(PROGRAM))

    hook = subprocess.run(
        f"export PURRALLEL_HOME={tmp_path}/home; {command}",
        shell=True,
        cwd=repo.path,
        capture_output=True,
        text=True,
    )

    assert hook.returncode == 2
    assert "test_remainder failed on the base" in hook.stderr
    assert "--known-failing tests/test_bills.py::test_remainder" in hook.stderr


def test_deleting_a_passing_test_needs_review_as_it_does_for_a_merge(run_check, repo):
    repo.commit({"bills.py": FIXED})
    repo.write({"tests/test_bills.py": TESTS.replace("def test_remainder", "def check_remainder")})

    output = run_check(command=CHECK).expect(3).out

    assert "it drops, renames or skips existing tests" in output
    assert "tests that no longer run: tests/test_bills.py::test_remainder" in output


def test_a_rejection_does_not_suggest_known_failing_for_an_excused_test(run_check, repo):
    repo.write({"bills.py": "def split(total, people):\n    return []\n"})

    result = run_check("--known-failing", "all", command=CHECK).expect(1)

    assert "--known-failing" not in result.out


def test_bad_input_gets_a_hint(run_check, repo):
    assert "nothing to check" in run_check().expect(2).err
    assert "Did you mean main?" in run_check("mian").expect(2).err
    repo.git("branch", "--move", "main", "stable")
    repo.write({"a": ""})
    assert "--base BRANCH" in run_check().expect(2).err
    repo.git("switch", "--orphan", "apart")
    repo.commit({"b": ""})
    assert "no history in common" in run_check("--base", "stable").expect(2).err


def test_setup_reaches_the_hosts_that_the_base_allows(run_check, repo, registries):
    fetch = f"import urllib.request as u; u.urlopen('{registries.url}/npm/rates')"
    setup = json.dumps(f'NO_PROXY= no_proxy= python -c "{fetch}"')
    repo.commit({"purrallel.toml": f'setup = {setup}\nallow_hosts = ["{registries.url[7:]}"]\n'})
    repo.write({"bills.py": FIXED})
    registries.requests.clear()

    run_check().expect(0)

    assert ("/npm/rates", None) in registries.requests
