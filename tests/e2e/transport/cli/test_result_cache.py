"""A goal's cached results serve its merge and the next goal, unless --fresh is given."""

from tests.support.repos import FIX, Repo, write_command

NEW_TEST = "from bills import split\ndef test_new():\n    assert sum(split(10, 3)) == 10"


def test_a_merge_onto_an_unmoved_branch_runs_nothing_and_leaves_the_next_baseline(cli):
    goal = cli.run(FIX + write_command("tests/test_new.py", NEW_TEST)).expect(0).goal

    merged = cli("merge", goal, "--json").expect(0).goal
    log = cli.logs(merged)
    # The merge would run a mutant that a busy machine had no time for.
    runs = [section for section in log.split("── ")[1:] if not section.startswith("mutant at")]
    assert runs
    assert all("Not run again" in section for section in runs), log
    assert f'reused "candidate run" of {goal}' in cli("show", merged).expect(0).out

    assert 'reused "candidate run"' in cli.logs(cli.run("exit 1").expect(1).goal)
    assert "reused" not in cli.logs(cli.run("exit 1", "--fresh").expect(1).goal)


def test_a_merge_runs_again_after_a_submodule_is_downloaded(cli, tmp_path):
    cases = Repo.create(tmp_path / "cases", {"check.sh": "! grep -q 'total % people' bills.py"})
    repo = Repo(cli.cwd)
    gitlink = f"160000,{cases.git('rev-parse', 'HEAD')},cases"
    repo.git("update-index", "--add", "--cacheinfo", gitlink)
    repo.git("commit", "--message", "Add a submodule")
    (repo.path / "cases").mkdir()
    goal = cli.run(FIX, check="! test -e cases/check.sh || sh cases/check.sh").expect(0).goal
    main = repo.git("rev-parse", "main")

    repo.git("clone", cases.path, "cases")

    assert cli("merge", goal, "--json").code != 0
    assert repo.git("rev-parse", "main") == main
