"""`purrallel check` names the changes in the work tree that it does not validate."""

from tests.support.cli import Cli


def test_ignored_source_file_is_named_with_or_without_other_changes(repo):
    repo.commit({".gitignore": "lib/\n"})
    repo.write({"lib/feature.py": "x = 1\n"})
    cli, omission = Cli(repo.path), "ignored by git: lib/feature.py"

    assert omission in cli("check", "--check", "true").expect(2).err

    repo.write({"README.md": "Text\n"})
    assert f"Left out   {omission}" in cli("check", "--check", "true").expect(0).out


def test_non_ascii_file_is_included_under_an_ascii_locale(repo):
    repo.commit({".gitignore": "local/", ".worktreeinclude": "local/"})
    repo.write({"local/é.json": "{}", "README.md": "Text\n"})
    cli = Cli(repo.path, LC_ALL="C", PYTHONUTF8="0")

    assert "local/é.json" in cli("check", "--check", "cat local/*.json").expect(0).err
