"""Hidden checks and reviews: what judges a candidate besides the checks that its agent can see."""

import asyncio

from purrallel import Core
from purrallel.host.home import Home
from purrallel.models.states import Role
from tests.support.repos import FIX, write_command

MARKER = "sevenfold"
HIDDEN = f"from bills import split\ndef test_{MARKER}():\n    assert sum(split(50, 7)) == 50\n"
HIDDEN_CHECK = f"python -m pytest -q tests/test_{MARKER}.py"
# Its source also tells whatever it can see of the tests, should any run print that.
OVERFIT = write_command(
    "bills.py",
    """
    import os
    os.write(2, repr(os.listdir("tests")).encode())
    def split(total, people):
        return [34, 33, 33] if total == 100 else [total // people] * people
    """,
)
PROBE = "cat $PURRALLEL_PROMPT_FILE .git/info/exclude; ls -R . /purrallel; purrallel-tool read_task"


def test_a_hidden_check_catches_overfitting_and_no_proposer_learns_of_it(cli, repo):
    repo.write({f"tests/test_{MARKER}.py": HIDDEN})
    agent = (
        f'{PROBE} </dev/null; if [ "${{PURRALLEL_ATTEMPT#*.}}" = 1 ]; then {OVERFIT}else {FIX}fi'
    )
    hidden = ["--hidden-check", HIDDEN_CHECK, "--hidden-file", f"tests/test_{MARKER}.py"]
    result = cli.run(agent, *hidden, "--known-failing", "all", attempts=2).expect(0)

    assert result.states == ["rejected", "accepted"]
    assert repo.changed(result.json["branch"]) == ["bills.py"]
    logs = cli.logs(result.goal)
    assert "but a hidden check does not" in logs
    assert MARKER not in logs
    assert f"test_{MARKER}" in cli("show", result.goal).expect(0).out

    async def read_as_proposer():
        home = Home.resolve()
        async with Core(
            home.require_state().get_url("board"), home.read_token(Role.PROPOSER)
        ) as core:
            return repr([await core.terms(result.goal), await core.goal(result.goal)])

    seen = asyncio.run(read_as_proposer())
    digests = [attempt["validation"]["hidden"] for attempt in result.json["attempts"]]
    assert not any(
        secret in seen for secret in (MARKER, result.json["baseline"]["hidden"], *digests)
    )


def test_what_agents_could_read_is_not_taken_for_hidden(cli, repo):
    committed = cli.run(FIX, "--hidden-check", "true", "--hidden-file", "tests").expect(2)
    assert "where agents read it" in committed.err

    repo.commit({"purrallel.toml": 'hidden_checks = "true"'})
    assert "cannot set hidden_checks" in cli.run(FIX).expect(2).err
