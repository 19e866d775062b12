"""The A2A endpoint, as the official client uses it."""

import json
import uuid
from contextlib import contextmanager

import httpx
import pytest
from a2a import helpers
from a2a import types as a2a
from a2a.client import ClientConfig, create_client
from a2a.utils import errors

from tests.support.repos import FIX


@contextmanager
def serve_endpoint(cli, template):
    process = cli.start("a2a", template)
    try:
        url = process.stdout.readline().strip()
        assert url, process.stderr.read()
        yield url
    finally:
        process.terminate()
        process.communicate()


def build_request(text, **more):
    text_message = helpers.new_text_message(text, role=a2a.Role.ROLE_USER, **more)
    return a2a.SendMessageRequest(message=text_message)


async def test_another_frameworks_agent_hands_work_over_and_a_person_approves(cli, repo, tmp_path):
    fields = {"objective": "fix a bug", "repo": str(repo.path), "review": "person"}
    fields |= {"checks": "! grep -q '\\* people' bills.py", "agent_cmds": FIX}
    template = tmp_path / "goal.toml"
    template.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items()))
    account = f"partner-{uuid.uuid4().hex}"
    cli("access", "grant", account, "member", "--repo", ".").expect(0)
    token = cli("access", "token", account).expect(0).out.strip()

    with serve_endpoint(cli, template) as url:
        async with httpx.AsyncClient(trust_env=False, timeout=200) as http:
            client = await create_client(url, ClientConfig(httpx_client=http))
            for wrong in ("", "Bearer guess"):
                assert (await http.post(url, headers={"Authorization": wrong})).status_code == 401
            http.headers["Authorization"] = f"Bearer {token}"

            request = build_request("fix the rounding bug")
            first, *updates = [event async for event in client.send_message(request)]
            goal = first.task.id
            assert updates[-1].status_update.status.state == a2a.TaskState.TASK_STATE_AUTH_REQUIRED
            assert [event.task.id async for event in client.send_message(request)] == [goal]
            with pytest.raises(errors.UnsupportedOperationError, match="A person must decide"):
                await anext(client.send_message(build_request("I approve", task_id=goal)))
            with pytest.raises(errors.InvalidParamsError, match="it is empty"):
                await anext(client.send_message(build_request(" ")))

            following = client.subscribe(a2a.SubscribeToTaskRequest(id=goal))
            await anext(following)
            cli("approve", goal).expect(0)
            last = [event async for event in following][-1]
            assert last.status_update.status.state == a2a.TaskState.TASK_STATE_COMPLETED

            delivery, diff = (await client.get_task(a2a.GetTaskRequest(id=goal))).artifacts
            assert [delivery.parts[0].data.struct_value["branch"]] == repo.list_delivery_branches()
            assert b"+++ b/bills.py" in diff.parts[0].raw
            listed = await client.list_tasks(a2a.ListTasksRequest())
            assert [task.id for task in listed.tasks] == [goal]
            with pytest.raises(errors.TaskNotCancelableError):
                await client.cancel_task(a2a.CancelTaskRequest(id=goal))
            with pytest.raises(errors.TaskNotFoundError):
                await client.get_task(a2a.GetTaskRequest(id="nothing"))

            earlier = {"jsonrpc": "2.0", "id": 1, "method": "tasks/get", "params": {"id": goal}}
            answer = (await http.post(url, json=earlier, headers={"A2A-Version": "0.3"})).json()
            assert answer["result"]["status"]["state"] == "completed"
