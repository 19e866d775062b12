"""What is detected in a repository, and how variables and copied files are taken."""

import json

import pytest

from purrallel.client.submission.extras import read_extras
from purrallel.client.submission.preparation import prepare
from purrallel.ecosystems.files import Tree
from purrallel.ecosystems.package_registries import strip_credentials
from purrallel.ecosystems.python.pip import Pip
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import GoalSpec
from tests.support.repos import BILLS, CHECK, Repo


def prepare_goal(repo, directory, **fields):
    spec = GoalSpec.parse({"objective": "x", "repo": repo.path, "agent_cmds": "true", **fields})
    return prepare(spec, directory, print)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"env": "UNSET_HERE"}, "--env UNSET_HERE: this shell has no such variable"),
        ({"env": "1=hunter2"}, "env cannot be used: write it as NAME or NAME=VALUE"),
        ({"env": {"PATH": "/bin"}}, "the sandbox sets PATH itself"),
        ({"copy": "../outside"}, "is not in the work tree"),
        ({"copy": ".git/config"}, "is not in the work tree"),
        ({"copies": ["bills.py"]}, "adds nothing to the base"),
        ({"copy": "large"}, "over their limit of 2 MiB"),
        ({"services": "postgress"}, "Did you mean postgres"),
        ({"setup": "no-such-installer"}, "no-such-installer was not found"),
    ],
)
def test_bad_settings_are_refused(repo, tmp_path, fields, expected):
    repo.write({"large": bytes(3 * 1024**2)})
    with pytest.raises(BadInput, match=expected):
        prepare_goal(repo, tmp_path, checks=CHECK, **fields)


def test_only_what_could_be_a_secret_is_redacted(repo):
    repo.write({".env": 'A="quoted value 1"\r\nexport B=short\nC={"apiKey": "abcdefghij"}\n'})
    env = ["MODE=development", "PASSWORD=lowercase", "URL=db://u:p4ssw0rd@h", "IN=total // people"]
    extras = read_extras(env, [".env"], Checkout.discover(repo.path), "HEAD")

    assert set(extras.private) == {
        *("quoted value 1", '{"apiKey": "abcdefghij"}', "abcdefghij"),
        *("lowercase", "db://u:p4ssw0rd@h", "p4ssw0rd"),
    }


def test_registry_settings_lose_their_credentials():
    settings = {"a": {"token": "x", "index": ["https://u:p@x@one.test/a?key=1,https://two.test"]}}

    assert strip_credentials(settings) == {"a": {"index": ["https://one.test/a,https://two.test"]}}


def _build_manifest(name, **more):
    return json.dumps({"name": name, "main": "dist/a.js", "scripts": {"build": "tsc"}, **more})


def test_an_npm_workspace_is_built_in_the_order_of_its_imports(tmp_path):
    files = {
        "package.json": json.dumps({"workspaces": ["*"], "scripts": {"test": "vitest run"}}),
        "app/package.json": _build_manifest("app", dependencies={"core": "*"}),
        "core/package.json": _build_manifest("core"),
    }
    resolved_spec = prepare_goal(Repo.create(tmp_path / "shop", files), tmp_path).terms

    assert resolved_spec.checks == ("npm test",)
    assert resolved_spec.build == ("npm run build --if-present -w=core -w=app",)


def test_pip_installs_only_what_changed_in_the_lists_that_are_in_use(tmp_path):
    files = {"requirements.txt": "pluggy\nserver==1\n", "requirements-lint.txt": "linter==1\n"}
    repo = Repo.create(tmp_path / "bills", BILLS | files)
    (package,) = prepare_goal(repo, tmp_path).terms.shell.packages
    files = {"requirements.txt": "pluggy\nserver==2\nnew\n", "requirements-lint.txt": "linter\nb\n"}

    setup = Pip().get_setup_command(package, Tree(files, files.get))
    assert setup == "python -m ensurepip && python -m pip install pluggy new"
