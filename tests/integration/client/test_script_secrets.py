"""An untracked script is uploaded only if it contains no secret."""

import pytest

from purrallel.client.submission.preparation import draft_submission
from purrallel.client.submission.script_secrets import require_no_secrets
from purrallel.git.checkout import Checkout
from purrallel.models.errors import BadInput
from purrallel.models.goals.spec import GoalSpec

DOTENV = "DEBUG=1\nDB_PASSWORD=correct-horse\n"


def draft_goal(repo, directory, **settings):
    spec = GoalSpec(objective="x", repo=repo.path, checks="true", agent_cmds="true")
    return draft_submission(spec.model_copy(update=settings), directory, print).terms


def scan_script(repo, text, known_secrets=()):
    repo.write({"run.sh": text})
    checkout, path = Checkout.discover(repo.path), repo.path / "run.sh"
    require_no_secrets({path: path}, known_secrets, (), checkout, checkout.resolve("HEAD"))


@pytest.mark.parametrize("setting", ["checks", "agent_cmds", "hidden_checks"])
def test_sourced_file_with_a_secret_is_refused(repo, tmp_path, setting):
    repo.write({".env": DOTENV})

    with pytest.raises(BadInput, match=r"^\.env:2 contains a secret.*--copy \.env.*--env NAME"):
        draft_goal(repo, tmp_path, **{setting: (". ./.env && true",)})


def test_commit_hook_with_a_secret_is_refused(repo, tmp_path):
    repo.write({".git/hooks/pre-commit": DOTENV})
    (repo.path / ".git/hooks/pre-commit").chmod(0o755)

    with pytest.raises(BadInput, match=r"pre-commit:2 contains a secret.*private, remove it"):
        draft_goal(repo, tmp_path)


def test_copied_file_is_not_uploaded(repo, tmp_path):
    repo.write({".env": DOTENV})

    spec = draft_goal(repo, tmp_path, checks=(". ./.env && true",), copies=(".env",))

    assert (spec.programs, spec.copies) == ((), (".env",))


def test_each_form_of_secret_is_located(repo):
    for line in [
        "export db_password='correct $horse'",
        'A=1 API_TOKEN="correct-horse" pytest',
        "DATABASE_URL=postgres://shop:correct-horse@db/shop",
        f"deploy ghp_{'a' * 36}",
        'curl -H "Authorization: Bearer a1b2c3d4e5f6g7h8i9j0k1"',
        'os.environ["API_KEY"] = "a1b2c3d4e5f6"',
        "login known-value",
    ]:
        with pytest.raises(BadInput, match=r"^run\.sh:2 "):
            scan_script(repo, f"#!/bin/sh\n{line}\n", ["known-value"])


def test_references_placeholders_and_committed_values_are_accepted(repo):
    repo.commit({"settings.py": "PASSWORD = 'committed-value'"})
    lines = [
        'API_KEY="$OTHER_API_KEY"',
        "TOKEN=$(cat token-file)",
        "export SECRET=prefix-${SUFFIX}",
        "KEY_FILE=/etc/shop/key.pem",
        "DB_PASSWORD=changeme",
        "against=4b825dc642cb6eb9a060e54bf8d69288fbee4904",
        "DB_PASSWORD=committed-value",
        'curl -H "Authorization: Bearer $TOKEN" https://user:$PASSWORD@host/',
        'rows.sort(key=itemgetter(0)); key = "username"',
        "    key=get_sort_order,",
    ]

    assert scan_script(repo, "\n".join(lines)) is None
