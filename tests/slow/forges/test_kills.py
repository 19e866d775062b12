"""Each write to a real Gitea happens once, when the worker is killed just before or after it."""

import asyncio
import os
import re
import signal
from dataclasses import dataclass, field, replace

import httpx2
import pytest

from purrallel import Core, GoalSpec
from purrallel.client.submission.issues import read_issues
from purrallel.client.submission.preparation import prepare
from tests.support.cli import Cli, wait_until
from tests.support.repos import FIX, QUICK_CHECK
from tests.support.servers.forges import serve_all_methods


@dataclass
class Killer:
    """A proxy for Gitea, which kills the worker the first time that it sees each write."""

    gitea: str
    stack: Cli
    side: str
    seen_writes: set = field(default_factory=set)
    written: list = field(default_factory=list)

    def handle_request(self, request):
        is_write = request.command != "GET" and "git-upload-pack" not in request.path
        # The first bytes of a push name the commits, and those of a text name the goal or state.
        key = (
            request.command,
            request.path,
            request.body[:90] if "pack" in request.path else request.body,
        )
        should_kill = is_write and key not in self.seen_writes
        if not (should_kill and self.side == "before"):
            headers = {k: v for k, v in request.headers.items() if k.lower() != "host"}
            reply = httpx2.request(
                request.command,
                self.gitea + request.path,
                headers=headers,
                content=request.body,
                timeout=60,
                trust_env=False,
            )
            kind = re.search(r"git-receive-pack|pulls|statuses|comments|$", request.path)[0]
            self.written += [f"{request.command} {kind}"] * is_write
        if should_kill:
            self.seen_writes.add(key)
            os.kill(self.stack.pid("worker"), signal.SIGKILL)
        else:
            request.reply(
                reply.status_code, reply.content, Content_Type=reply.headers["content-type"]
            )


async def submit_with_a_comment(repo, issue, directory):
    spec = GoalSpec(objective="…", repo=repo.path, checks=[QUICK_CHECK], agent_cmds=[FIX], pr=True)
    submission = prepare(spec, directory, print)
    resolved_spec = read_issues([issue], print, repo.path)[0].apply_to(
        submission.terms, [], comment=True
    )
    async with Core.embedded() as core:
        return (await core.submit_prepared(replace(submission, terms=resolved_spec))).goal


def wait_for_effects(cli, goal):
    cli("wait", goal).expect(0)
    wait_until(
        lambda: all(e["state"] == "done" for e in cli.show(goal).json["effects"]), timeout=120
    )
    return cli.show(goal).json


@pytest.mark.parametrize("side", ["before", "after"])
def test_each_write_happens_once(isolated_stack, gitea, hosted, repo, side, tmp_path, monkeypatch):
    killer, issue = Killer(gitea.url, isolated_stack, side), hosted.open_issue("A cent is lost")
    isolated_stack("up").expect(0)
    with serve_all_methods(killer.handle_request) as proxy:
        repo.git("remote", "set-url", "origin", f"{proxy.url}/{hosted.path}.git")
        for name, value in (
            isolated_stack.variables | gitea.variables | {"GITEA_URL": proxy.url}
        ).items():
            monkeypatch.setenv(name, value)
        name = asyncio.run(submit_with_a_comment(repo, f"{hosted.path}#{issue}", tmp_path))
        first = wait_for_effects(isolated_stack, name)
        typed = ("Add notes", "--agent-cmd", "touch NOTES", "--detach", "--json")
        second = wait_for_effects(
            isolated_stack, isolated_stack("revise", name, *typed).expect(0).goal
        )

    assert killer.written == [
        *("POST git-receive-pack", "POST pulls", "POST statuses", "POST comments"),
        *("POST git-receive-pack", "PATCH pulls", "POST statuses", "PATCH comments"),
    ]
    assert len(killer.seen_writes) == 8
    (pull,), (comment,) = hosted.get("/pulls?state=all"), hosted.get(f"/issues/{issue}/comments")
    assert (pull["head"]["sha"], second["commit"] in pull["body"]) == (second["commit"], True)
    assert pull["html_url"] in comment["body"]
    assert second["goal"] in comment["body"]
    for goal in (first, second):
        assert len(hosted.get(f"/commits/{goal['commit']}/statuses")) == 1
