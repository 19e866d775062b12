"""Merges, rollbacks and pruning agree with git, and nothing unread or unfinished lands."""

import pytest


def add_file(cli, name, *options):
    agent = f"echo {name} >> {name}"
    return cli.run(agent, *options, check="true", objective=f"add {name}").expect(0).json


def get_status(cli, goal):
    lines = cli("status").expect(0).out.splitlines()
    return next(line for line in lines if line.startswith(goal["goal"])).split("  ")[1].strip()


def list_files(repo):
    return set(repo.git("ls-tree", "--name-only", "main").split())


def test_a_merge_that_was_reset_away_is_not_pruned_and_is_merged_again(cli, repo):
    goal = add_file(cli, "first", "--merge")
    repo.git("reset", "--hard", "HEAD~")

    assert get_status(cli, goal) == "unmerged"
    assert "No longer in main" in cli("show", goal["goal"]).expect(0).out
    assert "nothing to roll back" in cli("rollback", goal["goal"]).expect(2).err
    assert cli("prune", "--json").expect(0).json["deleted"] == []

    cli("merge", goal["goal"]).expect(0)
    assert "first" in list_files(repo)
    cli("prune").expect(0)
    assert repo.list_delivery_branches() == []


def test_a_goal_on_another_goals_branch_is_refused_until_that_is_merged(cli, repo):
    first = add_file(cli, "first")
    second = add_file(cli, "second", "--base", first["branch"])
    at_once = ("--base", first["branch"], "--merge", "--into", "main")

    assert first["goal"] in cli("merge", second["goal"]).expect(2).err
    assert first["goal"] in cli.run("touch third", *at_once, check="true").expect(2).err

    repo.git("merge", "--squash", first["branch"])
    repo.commit({"NOTES": ""})
    cli("merge", second["goal"]).expect(0)
    assert {"first", "second"} <= list_files(repo)


def test_the_revision_of_a_merge_waits_for_its_own_merge(cli, repo):
    merged = add_file(cli, "first", "--merge")

    revision = cli("revise", merged["goal"], "Once more", "--json").expect(0)
    assert repo.git("rev-parse", "main") == merged["commit"]

    cli("merge", revision.goal).expect(0)
    assert repo.git("show", "main:first") == "first\nfirst"


def test_work_that_was_never_submitted_goes_back_to_the_agent(cli, repo):
    agent = "test -f note || { touch note; exit 1; }; grep -q 'Partial work' && touch finished"
    failed = cli.run(agent, check="true").expect(1).goal

    retried = cli("retry", failed, "--json").expect(0).json

    assert repo.changed(retried["branch"]) == ["finished", "note"]


@pytest.mark.slow
def test_a_revert_or_a_reset_by_hand_is_seen_by_every_command(cli, repo):
    goal = add_file(cli, "first")
    name = goal["goal"]
    merge = cli("merge", name, "--json").expect(0).goal
    assert cli("merge", name, "--json").expect(0).goal == merge

    repo.git("revert", "--no-edit", "HEAD")
    assert get_status(cli, goal) == "rolled back"
    assert "already reverted" in cli("rollback", name).expect(2).err
    assert "has reverted" in cli("merge", goal["branch"], "--check", "true").expect(2).err
    cli("merge", name).expect(0)
    assert "first" in list_files(repo)

    cli("rollback", name).expect(0)
    repo.git("reset", "--hard", "HEAD~")
    assert get_status(cli, goal) == "merged"
    cli("rollback", name).expect(0)
    assert "first" not in list_files(repo)


@pytest.mark.slow
def test_a_squash_is_a_merge_even_after_its_branch_is_garbage_collected(cli, repo):
    goal = add_file(cli, "first")
    repo.git("merge", "--squash", goal["branch"])
    repo.git("commit", "--no-edit")

    assert "already has" in cli("merge", goal["goal"]).expect(0).err
    assert cli("prune", "--json").expect(0).json["deleted"] == [goal["branch"]]
    repo.git("reflog", "expire", "--expire=now", "--all")
    repo.git("gc", "--prune=now")

    assert get_status(cli, goal) == "merged"
    cli("rollback", goal["goal"]).expect(0)
    assert "first" not in list_files(repo)


@pytest.mark.slow
def test_a_revised_goal_is_pruned_only_while_its_revision_survives(cli, repo):
    goal = add_file(cli, "first")
    cli("revise", goal["goal"], "Crash", "--agent-cmd", "false").expect(1)
    revision = cli("revise", goal["goal"], "Once more", "--json").expect(0).json
    assert cli("prune", "--dry-run", "--json").expect(0).json["deleted"] == [goal["branch"]]

    repo.git("branch", "-D", revision["branch"])

    assert list(cli("prune", "--json").expect(0).json["kept"]) == [goal["branch"]]
    assert "was deleted" in cli("show", revision["goal"]).expect(0).out


@pytest.mark.slow
def test_a_revision_adds_only_its_own_change_to_a_rebased_merge(cli, repo):
    goal = add_file(cli, "first")
    repo.commit({"NOTES": ""})
    merge = cli("merge", goal["goal"], "--json").expect(0).goal
    revision = cli("revise", merge, "Once more", "--json").expect(0).goal
    assert repo.git("show", "main:first") == "first"
    repo.commit({"OTHER": ""})

    assert cli("merge", revision, "--json").expect(0).states == ["accepted"]
    assert repo.git("show", "main:first") == "first\nfirst"

    cli("rollback", revision).expect(0)
    assert repo.git("show", "main:first") == "first"
    assert "still in main" in cli("show", revision).expect(0).out


@pytest.mark.slow
def test_a_goal_is_refused_after_the_goal_that_it_builds_on_is_rolled_back(cli, repo):
    first = add_file(cli, "first")
    second = add_file(cli, "second", "--base", first["branch"])
    cli("merge", first["goal"]).expect(0)
    cli("rollback", first["goal"]).expect(0)

    assert first["goal"] in cli("merge", second["goal"]).expect(2).err

    cli("retry", second["goal"], "--base", "main", "--merge", "--into", "main").expect(0)
    assert list_files(repo) & {"first", "second"} == {"second"}


@pytest.mark.slow
def test_a_merge_is_blocked_if_its_base_leaves_the_target_meanwhile(cli, repo):
    repo.commit({"helper": "needed"})
    base = repo.git("rev-parse", "main")
    with cli.pause_agents():
        goal = cli.run("touch caller", "--merge", "--detach", check="true").expect(0).goal
        repo.git("reset", "--hard", "HEAD~")

    assert base[:7] in cli("wait", goal).expect(3).err

    cli("retry", goal, "--base", "main").expect(0)
    assert list_files(repo) & {"helper", "caller"} == {"caller"}
