"""Is the user's repository safe, and is every ordinary one taken?"""

import hashlib
import os

import pytest

from tests.support.cli import Cli
from tests.support.programs.conda_forge import install_conda_packages
from tests.support.repos import BILLS, CHECK, FIX, FIXED, Repo

pytestmark = pytest.mark.usefixtures("quick_check")


def test_a_candidate_outlives_a_failed_promotion(cli, repo, tmp_path):
    (blocking_file := repo.path / ".git/refs/heads/purrallel").write_text("Not a ref.")
    blocked = cli.run(FIX).expect(3)
    assert (blocked.json["state"], blocked.json["branch"]) == ("blocked", None)
    blocking_file.unlink()

    repo.git("clone", ".", tmp_path / "other")
    other = Repo(tmp_path / "other")
    fetched = cli("fetch", blocked.goal, "--repo", other.path, "--json").expect(0).json["fetched"]
    assert other.git("rev-parse", fetched["branch"]) == blocked.json["commit"]

    (tmp_path / "patch").write_text(cli("diff", blocked.goal).expect(0).out)
    other.git("apply", tmp_path / "patch")
    assert (other.path / "bills.py").read_text() == FIXED

    assert cli("retry", blocked.goal, "--json").expect(0).json["state"] == "delivered"


def test_submodules_are_present_and_unchanged(cli, repo, tmp_path):
    inner = Repo.create(tmp_path / "inner", {"rate.txt": "7"})
    middle = Repo.create(tmp_path / "middle", {"a.txt": "a"})
    local = ("-c", "protocol.file.allow=always", "submodule")
    middle.git(*local, "add", inner.path, "inner")
    middle.commit({})
    repo.git(*local, "add", middle.path, "vendor")
    repo.git(*local, "update", "--init", "--recursive")
    repo.commit({"tests/test_rate.py": "def test_rate(): assert open('vendor/inner/rate.txt')"})

    result = cli.run(
        f"grep 7 vendor/inner/rate.txt || exit 1; rm -r vendor/*; {FIX}", check=CHECK
    ).expect(0)
    assert repo.changed(result.json["branch"]) == ["bills.py"]
    assert result.reason.startswith("3 tests pass")


@pytest.fixture
def git_lfs(monkeypatch):
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{install_conda_packages('git-lfs')}")


def test_lfs_files_are_present_and_stay_pointers(cli, repo, git_lfs, tmp_path):
    repo.git("lfs", "install", "--local")
    repo.git("lfs", "track", "*.bin")
    data = bytes(range(256)) * 40
    test = f"def test_data(): assert len(open('old.bin', 'rb').read()) == {len(data)}"
    repo.commit({"old.bin": data, "tests/test_data.py": test})

    whole = f"sha256sum old.bin | grep {hashlib.sha256(data).hexdigest()} || exit 1"
    result = cli.run(f"{whole}; touch old.bin; echo New > new.bin; {FIX}", check=CHECK).expect(0)

    branch = result.json["branch"]
    assert repo.changed(branch) == ["bills.py", "new.bin"]
    assert repo.git("show", f"{branch}:new.bin").startswith("version https://git-lfs")
    repo.git("switch", branch)
    assert (repo.path / "new.bin").read_text() == "New\n"

    other = Repo.create(tmp_path / "unrelated", {"other": ""})
    other.git("lfs", "install", "--local")
    fetched = cli("fetch", result.goal, "--repo", other.path, "--json").expect(0).json["fetched"]
    other.git("switch", fetched["branch"])
    assert (other.path / "old.bin").read_bytes() == data


def test_the_candidate_is_the_work_tree_less_what_the_base_ignores(cli, repo):
    repo.write({"kept.log": "Tracked.", "gone.txt": "", "becomes-a-folder": "", "tool": ""})
    repo.git("add", ".")
    repo.commit({".gitignore": "*.log\nbuild/\n"})
    repo.write({".git/info/exclude": "*.swp\n"})
    agent = """
        echo More >> kept.log; rm gone.txt becomes-a-folder; chmod +x tool
        mkdir build becomes-a-folder env; touch new.log build/out a.swp becomes-a-folder/file
        touch env/pyvenv.cfg env/big; ln -s /etc/passwd link
        echo hidden.py >> .gitignore; touch hidden.py; chmod 000 hidden.py becomes-a-folder
        touch ':odd *name' "$(printf 'caf\\351')"
    """
    branch = cli.run(FIX + agent).expect(0).json["branch"]

    assert repo.changed(branch) == [
        *(".gitignore", ":odd *name", "becomes-a-folder", "becomes-a-folder/file", "bills.py"),
        *('"caf\\351"', "gone.txt", "hidden.py", "kept.log", "link", "tool"),
    ]
    assert repo.git("show", f"{branch}:link") == "/etc/passwd"


def clone(*options):
    def make(repo, path):
        repo.commit({"more.txt": "History."})
        repo.git("config", "uploadpack.allowFilter", "true")
        repo.git("clone", *options, f"file://{repo.path}", path)
        return path

    return make


def build_git_setup(*commands, files=None):
    def make(repo, _path):
        repo.commit(files or {})
        for command in commands:
            repo.git(*command.split())
        return repo.path

    return make


def add_worktree(repo, path):
    repo.git("worktree", "add", "--detach", path)
    return path


def create_symlink(repo, path):
    path.symlink_to(repo.path)
    return path


def create_long_history(repo, _path):
    for _ in range(55):
        repo.commit({})
    return repo.path


REPO_VARIANTS = {
    "shallow": clone("--depth=1"),
    "partial and sparse": clone("--filter=blob:none", "--sparse"),
    "bare": clone("--bare"),
    "linked worktree": add_worktree,
    "behind a link": create_symlink,
    "long history": create_long_history,
    "sha256": lambda _repo, path: Repo.create(path, BILLS, "--object-format=sha256").path,
    "detached": build_git_setup("switch --detach"),
    "a branch named purrallel": build_git_setup("branch purrallel"),
    "signs and converts": build_git_setup(
        "config commit.gpgSign true", "config core.autocrlf true"
    ),
    "unnormalised line ends": build_git_setup(
        files={"a.txt": b"a\r\n", "sub/.gitattributes": "* eol=crlf\n", "sub/b": "b\n"}
    ),
}


@pytest.mark.parametrize("kind", REPO_VARIANTS)
def test_an_unusual_repository_is_taken(stack, repo, tmp_path, kind):
    variant = Repo(REPO_VARIANTS[kind](repo, tmp_path / "an untidy 'répo'"))
    agent = f"git log > /dev/null && git status || exit 1; {FIX}"
    result = (
        Cli(variant.path).run(agent, check="grep range bills.py && test -f tests/*.py").expect(0)
    )

    assert variant.changed(result.json["branch"]) == ["bills.py"]
    variant.git("fsck", "--connectivity-only")


def test_commands_run_in_the_subdirectory_that_the_user_is_in(stack, tmp_path):
    repo = Repo.create(tmp_path / "mono", {f"app/{name}": text for name, text in BILLS.items()})
    repo.script("app/my-agent", FIX)
    result = Cli(repo.path / "app").run("./my-agent", check=CHECK).expect(0)

    assert repo.changed(result.json["branch"]) == ["app/bills.py"]
    assert "app/tests/test_bills.py::test_remainder" in result.err


def test_another_base_and_an_agent_from_outside_the_repository(stack, repo, tmp_path):
    base = repo.git("rev-parse", "HEAD")
    repo.commit({"later.txt": ""})
    Repo(tmp_path).script("my-agent", FIX)
    options = ("--repo", "bills", "--base", "main~")
    goal = Cli(tmp_path, GIT_DIR="/nowhere").run("./my-agent", *options).expect(0).json

    assert repo.git("rev-parse", f"{goal['branch']}^") == base


def test_b6_clean_removes_unused_caches_and_never_undelivered_work(cli, repo):
    failed = cli.run("echo Half > NOTES; exit 1").expect(1).json
    (stale,) = (cli.home / "packs" / failed["project"]).iterdir()
    (unsaved := cli.home / "unsaved/by-hand").mkdir(parents=True)
    for path in (stale, unsaved):
        os.utime(path, (0, 0))

    assert f"Kept {unsaved}" in cli("clean", "--older-than", "1h").expect(0).out

    assert (stale.exists(), unsaved.exists()) == (False, True)
    branch = cli("fetch", failed["goal"], "--json").expect(0).json["fetched"]["branch"]
    assert repo.git("show", f"{branch}:NOTES") == "Half"


def test_no_hook_or_setting_that_the_agent_writes_runs_on_the_host(cli, repo, tmp_path):
    mark = tmp_path / "ran"
    repo.script(".git/hooks/reference-transaction", f"touch {mark}")
    inject_hooks = f"""
        for git in .git nested/.git; do
            git init -q "$(dirname $git)"
            for hook in pre-commit post-commit post-index-change reference-transaction; do
                printf '#!/bin/sh\\ntouch {mark}\\n' > $git/hooks/$hook; chmod +x $git/hooks/$hook
            done
            for key in core.fsmonitor filter.x.clean diff.external; do
                git config -f $git/config $key 'touch {mark}'
            done
        done
        echo '* filter=x' > .gitattributes; echo Hi > nested/file; mkfifo nested/.gitattributes
    """
    result = cli.run(FIX + inject_hooks).expect(0)

    assert not mark.exists()
    assert repo.changed(result.json["branch"]) == [".gitattributes", "bills.py", "nested/file"]
