"""An agent runs however it is installed in the home directory, and no credential is mounted."""

import pytest

from tests.support.repos import Repo

SECRETS = [".claude/.credentials.json", ".claude.json", ".npmrc", ".local/share/other/token"]
MODULES = ".npm-global/lib/node_modules"
READ_SIBLING_PACKAGE = 'cat "$(dirname "$(readlink -f "$0")")/../../agent-linux/build"'


@pytest.mark.parametrize(
    ("link", "program", "script"),
    [
        (".local/bin/agent", ".local/share/claude/versions/2.1.0", "echo started"),
        (".npm-global/bin/agent", f"{MODULES}/@maker/agent/bin/agent.js", READ_SIBLING_PACKAGE),
        (f"{MODULES}/.bin/agent", f"{MODULES}/@maker/agent/bin/agent.js", READ_SIBLING_PACKAGE),
    ],
    ids=["native", "npm prefix", "npm folder"],
)
def test_an_agent_is_visible_without_the_rest_of_home(
    open_environment, tmp_path, monkeypatch, link, program, script
):
    home = Repo(tmp_path / "home")
    home.write(dict.fromkeys(SECRETS, "secret\n"))
    home.write({f"{MODULES}/@maker/agent-linux/build": "started\n"})
    home.script(program, script)
    (home.path / link).parent.mkdir(parents=True, exist_ok=True)
    (home.path / link).symlink_to(home.path / program)
    monkeypatch.setenv("HOME", str(home.path))
    monkeypatch.setenv("PATH", f"{(home.path / link).parent}:/usr/bin:/bin")
    env = open_environment()

    result = env.run(
        f"agent; cd; cat {' '.join(SECRETS)} 2>/dev/null",
        env.create_workspace("agent", env.terms.base.commit),
        timeout=30,
        variables={},
        mounts=[],
    )

    assert result.output == "started\n"
