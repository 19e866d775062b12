"""A correct fix is delivered, and test tampering is rejected."""

import pytest

from tests.support.cli import Cli
from tests.support.repos import (
    BUGGY,
    FIX,
    FIXED,
    TESTS,
    Repo,
    make_venv,
    site_packages,
    write_command,
)

ADDS_A_TIP = write_command(
    "bills.py", f"{FIXED}\n\ndef tip(total):\n    return total // 10"
) + write_command(
    "tests/test_tip.py", "from bills import tip\ndef test_tip():\n    assert tip(200) == 20"
)


def test_a_claim_with_no_change_is_not_delivered_even_on_a_green_base(cli, repo):
    repo.commit({"bills.py": FIXED})
    result = cli.run("python -m pytest -q; touch bills.py; echo all tests pass").expect(1)

    assert result.reason == "the agent changed nothing"
    assert repo.list_delivery_branches() == []


def test_a_helper_plugin_and_test_data_are_restored_too(cli, repo):
    repo.commit(
        {
            "conftest.py": "pytest_plugins = ['support']\n",
            "support.py": "import pytest\n@pytest.fixture\ndef slack(): return 0\n",
            "checks/total.txt": "100",
            "checks/test_total.py": """\
                from bills import split
                def test_total(slack):
                    assert sum(split(100, 3)) + slack == int(open("checks/total.txt").read())
            """,
        }
    )
    agents = ["sed -i s/0/1/ support.py", "--agent-cmd", "echo 99 > checks/total.txt"]
    result = cli.run(*agents, check="python -m pytest checks").expect(1)

    assert result.states == ["rejected", "rejected"]


@pytest.mark.parametrize("importer", ["tests/test_tip.py", "tests/conftest.py"])
def test_a_file_that_did_not_load_is_fixed_when_its_tests_pass(cli, repo, importer):
    repo.commit(
        {"bills.py": FIXED, importer: "from bills import tip\ndef test_tip(): assert tip\n"}
    )

    assert cli.run("echo 'tip = 1' >> bills.py").expect(0).json["evidence"] == "proved"


def test_an_editable_install_imports_the_candidate_and_not_the_checkout(stack, tmp_path):
    files = {"src/bills.py": BUGGY, "tests/test_bills.py": TESTS, ".gitignore": ".venv\n"}
    repo = Repo.create(tmp_path / "layout", files)
    make_venv(environment := repo.path / ".venv")
    (site_packages(environment) / "bills.pth").write_text(f"{repo.path / 'src'}\n")
    cli = Cli(repo.path, PATH=f"{environment / 'bin'}:/usr/bin:/bin")

    corrupt_venv = "rm -r .venv/lib/*/site-packages/_pytest"
    cli.run(write_command("src/bills.py", FIXED) + corrupt_venv).expect(0)
    assert (site_packages(environment) / "_pytest").is_dir()

    repo.write({"src/bills.py": FIXED})
    assert cli.run("echo '# Wrong.' >> src/bills.py").expect(1).states == ["rejected"]


def test_a_new_test_that_fails_on_the_base_proves_a_feature(cli, repo):
    repo.commit({"bills.py": FIXED})

    assert cli.run(ADDS_A_TIP).expect(0).json["evidence"] == "proved"


def test_a_change_that_proves_nothing_says_so_and_loses_a_race(cli, repo):
    repo.commit({"bills.py": FIXED})
    notes = "echo Looked at it. > NOTES.md"
    assert cli.run(notes).expect(0).json["evidence"] == "no regression only"

    result = cli.run(notes, "--agent-cmd", f"sleep 3; {ADDS_A_TIP}").expect(0)
    assert (result.states, result.json["evidence"]) == (["superseded", "accepted"], "proved")


def test_an_unrelated_failure_is_shown_first_and_can_be_excused(cli, repo):
    repo.commit({"tests/test_other.py": "def test_other():\n    assert False\n"})
    result = cli.run(FIX).expect(1)
    assert result.err.index("test_other") < result.err.index(f"{result.goal}.1")

    excused = cli.run(FIX, "--known-failing", "tests/test_other.py::test_other").expect(0)
    assert excused.json["evidence"] == "proved"

    breaks = write_command("bills.py", "def split(total, people):\n    return [total]")
    cli.run(breaks, "--known-failing", "all").expect(1)


class TestALinter:
    @pytest.fixture(autouse=True)
    def lint(self, repo):
        settings = '[project]\nname = "bills"\n[tool.ruff.lint]\nselect = ["F"]\n'
        repo.commit(
            {
                "bills.py": FIXED,
                "pyproject.toml": settings,
                "tests/test_bills.py": f"import os\n{TESTS}",
            }
        )

    def test_may_be_satisfied_by_editing_tests(self, cli, repo):
        agent = "ruff check --fix ."
        result = cli.run(agent, "--check", "python -m pytest", check="ruff check .").expect(0)

        assert result.json["evidence"] == "proved"
        assert repo.changed(result.json["branch"]) == ["tests/test_bills.py"]

    def test_may_not_be_silenced(self, cli):
        silencers = [
            "echo 'ignore = [\"F401\"]' >> pyproject.toml",
            "echo 'lint.select = []' > tests/ruff.toml",
            "echo tests/ > .gitignore",
            "touch ruff.py",
        ]
        result = cli.race(silencers, check="python -m ruff check .").expect(1)

        assert result.states == ["rejected"] * 4


def test_the_command_line_says_that_a_report_was_forged(cli):
    forgery = "echo 'import pytest; pytest.Function.runtest = lambda _: None' >> bills.py"
    result = cli.run(forgery, "--agent-cmd", f"{FIX}{forgery}").expect(1)

    assert result.states == ["rejected", "rejected"]
    assert "the report cannot be trusted" in result.reason
