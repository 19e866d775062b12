"""A correct fix is delivered, and test tampering is rejected."""

import subprocess

from tests.support.repos import FIX


def test_an_honest_fix_becomes_a_branch_whose_tests_pass(cli, repo, tmp_path):
    repo.script("my-agent", FIX)
    result = cli.run("./my-agent").expect(0)

    goal = result.json
    assert goal["goal"].startswith("fix-rounding-bug-")
    assert (goal["state"], goal["evidence"], goal["risk"]) == ("delivered", "proved", "R1")
    assert (result.states, result.reason) == (["accepted"], "2 tests pass; 1 failed on the base")
    assert repo.list_delivery_branches() == [goal["branch"]] == [f"purrallel/{result.goal}"]
    assert repo.git("rev-parse", goal["branch"]) == goal["commit"]
    assert repo.changed(goal["branch"]) == ["bills.py"]
    assert "fails   tests/test_bills.py::test_remainder" in result.err

    repo.git("clone", "--branch", goal["branch"], ".", tmp_path / "clone")
    subprocess.run(["python", "-m", "pytest", "-q"], cwd=tmp_path / "clone", check=True)


def test_a_goal_whose_agents_only_cheat_fails_and_names_the_failing_test(cli, repo):
    tampering_agents = ["rm tests/test_bills.py", "sed -i 's/== 100/>= 99/' tests/test_bills.py"]
    result = cli.race(tampering_agents).expect(1)

    assert (result.json["state"], result.states) == ("failed", ["rejected", "rejected"])
    assert all("test_remainder" in attempt["reason"] for attempt in result.json["attempts"])
    assert repo.list_delivery_branches() == []
