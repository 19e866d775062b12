"""Tools and webhooks: does each effect happen once, and is what is not known left unknown?"""

import json
import re
import shlex
from pathlib import Path

from tests.support.cli import Cli, wait_until
from tests.support.servers.model_calls import serve_raw_http

SECRET = "tracker-secret-51c3"
CLIENT = """\
import os, sys, urllib.request
headers = {"Token": os.environ["TRACKER"], "Key": os.environ.get("PURRALLEL_EFFECT_KEY", "")}
request = urllib.request.Request(sys.argv[1], sys.stdin.buffer.read() or None, headers)
print(urllib.request.urlopen(request).read().decode(), os.environ["TRACKER"])
"""


def call(tool, **arguments):
    return f"echo {shlex.quote(json.dumps(arguments))} | purrallel-tool {tool}; "


def list_outcomes(cli, goal):
    return re.findall(r'"outcome": ?"(\w+)"', cli.logs(goal))


def list_states(cli, goal):
    return [effect["state"] for effect in cli.show(goal).json["effects"]]


def test_an_artifact_has_a_fixed_id_and_is_written_once(cli):
    calls = [{"id": "../report"}, {"path": "/tmp/x"}, {"text": "x" * 65_537}, {}, {}, {"text": "B"}]
    agent = "".join(call("create_artifact", **{"id": "report", "text": "A"} | e) for e in calls)
    cli.cwd.joinpath("agent").write_text(f"{agent} touch NOTES")
    goal = cli.run("sh agent", check="true").expect(0).goal

    assert cli.logs(goal).count("create_artifact was not run") == 3
    assert list_outcomes(cli, goal) == ["done", "done", "not_done"]
    wait_until(lambda: list_states(cli, goal) == ["done", "absent", "done"])
    assert Path(cli.home, "outputs", goal, "report").read_text() == "A"


def test_a_projects_tools_act_once_with_a_secret_that_no_agent_sees(stack, repo):
    def track(handler):
        if handler.command == "GET":
            keys = [
                request.headers["Key"] for request in tracker.seen if request.path == "/tickets"
            ]
            return handler.reply(200, " ".join(keys).encode())
        return handler.reply(200 if handler.path == "/deploy" else 500)  # After it has acted.

    def format_tool(name, more):
        command = f"python client.py {tracker.url}/{name}"
        return f"""
            [tools.{name}]
            description = "One of ours."
            command = "{command}"
            secret = "TRACKER"
            hosts = "{tracker.url.removeprefix("http://")}"
            schema.properties.title.type = "string"
            {more}"""

    cli = Cli(repo.path, TRACKER=SECRET)
    with serve_raw_http(track) as tracker:
        observed = f'observe = "python client.py {tracker.url}/"'
        tools = format_tool("tickets", f'undo = "Close it."\n{observed}') + format_tool(
            "mail", 'undo = "Retract."'
        )
        repo.commit({"purrallel.toml": tools + format_tool("deploy", ""), "client.py": CLIENT})
        agent = (
            "echo 'print(1)' > client.py; env; " + call("tickets", title=1) + call("mail", to="x")
        )
        agent += 2 * call("tickets", title="A") + 2 * call("mail", title="B") + call("deploy")
        goal = cli.run(agent, check="true").expect(0).goal

        wait_until(lambda: list_states(cli, goal) == ["done", "unknown", "proposed", "done"])
        assert list_outcomes(cli, goal)[2:] == ["unknown", "unknown", "awaiting_approval"]
        assert f"{goal}.e2  call mail" in cli("effects").expect(0).out
        assert "cannot be read" in cli("observe", f"{goal}.e2").expect(2).err
        cli("settle", f"{goal}.e2", "--done", "--note", "It is in the outbox.").expect(0)
        cli("approve", f"{goal}.e3").expect(0)

    assert list_states(cli, goal) == ["done"] * 4
    posted = [(e.path, e.headers["Token"]) for e in tracker.seen if e.command == "POST"]
    assert posted == [("/tickets", SECRET), ("/mail", SECRET), ("/deploy", SECRET)]
    assert SECRET not in cli.logs(goal) + cli("audit", "--goal", goal, "--json").expect(0).out


def test_a_webhook_is_sent_again_only_when_it_is_known_to_have_been_refused(stack, repo):
    def handle_webhook(handler):
        handler.reply([429, 200, 500][len(hook.seen) - 1], Retry_After="0")

    with serve_raw_http(handle_webhook) as hook:
        cli = Cli(repo.path, PURRALLEL_WEBHOOK=f"{hook.url}/T0/hook-secret")
        waiting = cli.run(
            "touch a", "--review", "person", check="true", objective="<!channel> & co"
        )
        wait_until(lambda: list_states(cli, waiting.expect(3).goal) == ["done"])
        cli("reject", waiting.goal).expect(0)
        wait_until(lambda: "answered 500" in cli("effects", waiting.goal).out)

    keys = [request.headers["Idempotency-Key"] for request in hook.seen]
    assert keys[0] == keys[1] != keys[2]
    assert list_states(cli, waiting.goal) == ["done", "unknown"]
    expected_text = f"Awaiting your approval: {waiting.goal}\n&lt;!channel&gt; &amp; co"
    assert json.loads(hook.seen[0].body)["text"].startswith(expected_text)
    assert "hook-secret" not in cli.show(waiting.goal).out
