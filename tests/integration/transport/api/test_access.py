"""Every route, against every role and an unauthenticated caller."""

import functools
import uuid

import httpx2
import pytest

from purrallel import commands
from purrallel.host.signing import Signer
from purrallel.models.errors import PurrallelError
from purrallel.models.goals.resolved_spec import CommitSettings
from purrallel.models.ids import derive_project_id
from purrallel.models.money import Spend
from purrallel.models.states import Role
from purrallel.models.tokens import hash_token
from tests.support import samples
from tests.support.board import raises_refused
from tests.support.servers.targets import make_authorisation

SUBMITTERS = "owner member"
WORKERS = "proposer validator promoter"
READERS = f"{SUBMITTERS} viewer {WORKERS}"
ANY_PROJECT = "outsider"  # A member of another project only.
PROMOTER_COMMANDS = ["accept", "confirm-delivery", "apply-policy", "move-base"]
PROMOTER_COMMANDS += ["begin-effect", "record-observation", "finish-effect"]
REPORT = {"tool": "create_artifact", "arguments": {"id": "report", "text": "Hello"}}

ALLOWED = {
    "GET /v1/operations/{operation}": f"{READERS} agent {ANY_PROJECT}",
    "GET /v1/goals": f"{READERS} {ANY_PROJECT}",
    "GET /v1/limits": f"{READERS} {ANY_PROJECT}",
    "GET /v1/holder": f"{READERS} agent {ANY_PROJECT}",
    "GET /v1/signers": f"{READERS} {ANY_PROJECT}",
    "GET /v1/prices": f"{READERS} {ANY_PROJECT}",
    "GET /v1/authorisations": f"{READERS} {ANY_PROJECT}",
    "GET /v1/goals/{goal}": READERS,
    "GET /v1/goals/{goal}/terms": READERS,
    "GET /v1/goals/{goal}/story": READERS,
    "GET /v1/goals/{goal}/logs": READERS,
    "POST /v1/goals/{goal}/logs": WORKERS,
    "GET /v1/goals/{goal}/keys": WORKERS,
    "POST /v1/goals/{goal}/runs/{key}": "validator",
    "PUT /v1/goals/{goal}/runs/{key}": "validator",
    "GET /v1/goals/{goal}/job": WORKERS,
    "GET /v1/effects": f"{READERS} {ANY_PROJECT}",
    "GET /v1/effects/{effect}": f"{READERS} agent",
    "GET /v1/policies/{project}": READERS,
    "GET /v1/audit/head": "owner",
    "POST /v1/sweep": "owner",
    "PUT /v1/keyrings/{name}": f"{SUBMITTERS} {ANY_PROJECT}",
    "GET /v1/task": "agent",
    **dict.fromkeys(["GET /v1/task/team", "GET /v1/task/knowledge"], "agent"),
    "GET /v1/attempts/{attempt}/messages": READERS,
    "GET /v1/knowledge": f"{READERS} agent {ANY_PROJECT}",
    "GET /v1/knowledge/{record}": f"{READERS} agent {ANY_PROJECT}",  # Each within its projects.
    "GET /v1/stats": f"{READERS} {ANY_PROJECT}",
    "POST /v1/console/links": f"{SUBMITTERS} viewer {ANY_PROJECT}",
    "GET /v1/audit": "owner",
    "GET /v1/accounts": "owner",
    "PUT /v1/projects/{project}/artifacts/{digest}": f"{SUBMITTERS} {WORKERS}",
    "GET /v1/projects/{project}/artifacts/{digest}": READERS,
    "GET /v1/projects/{project}/artifacts/{digest}/size": READERS,
    "POST /v1/projects/{project}/packs": f"{SUBMITTERS} {WORKERS}",
    "GET /v1/projects/{project}/watched": SUBMITTERS,
    "GET /v1/schedules": f"{READERS} {ANY_PROJECT}",
    "GET /v1/schedules/{schedule}/due": "promoter",
    "run-schedule": "promoter",
    **dict.fromkeys(["save-schedule", "record-pull-request"], SUBMITTERS),
    # Each within its projects.
    **dict.fromkeys(["pause-schedule", "remove-schedule"], f"{SUBMITTERS} {ANY_PROJECT}"),
    "submit-goal": SUBMITTERS,
    "revise-goal": SUBMITTERS,
    "retry-promotion": SUBMITTERS,
    "cancel-attempt": f"{SUBMITTERS} proposer",
    **dict.fromkeys(["approve", "reject", "attest-stopped", "add-project", "set-limit"], "owner"),
    **dict.fromkeys(["set-price", "set-role", "issue-token", "revoke-tokens"], "owner"),
    **dict.fromkeys(["assign", "reserve-money", "submit-candidate", "fail-attempt"], "proposer"),
    **dict.fromkeys(["release", "renew", "report-fault", "report-obstacle"], "proposer"),
    **dict.fromkeys(["take-lease", "record-baseline", "record-evidence"], "validator"),
    **dict.fromkeys(PROMOTER_COMMANDS, "promoter"),
    **dict.fromkeys(["grant-mandate", "decide-plan", "hand-off"], "owner"),  # The goal is theirs.
    "revoke-mandate": SUBMITTERS,
    **dict.fromkeys(["end-planning", "answer-question"], "proposer"),
    "propose-plan": "",  # Of agents, only the Chief.
    "acknowledge-effect": "promoter",
    **dict.fromkeys(["follow-up", "observe-effect"], SUBMITTERS),
    **dict.fromkeys(["set-policy", "apply-retention", "approve-effect", "settle-effect"], "owner"),
    **dict.fromkeys(["propose-effect", "dispatch-effect", "confirm-effect"], "owner agent"),
    **dict.fromkeys(["record-authorisation", "revoke-authorisation"], "owner"),
    "admit-request": "proposer",
    "register-key": "validator promoter",
    "keep-pack": "proposer",
    **dict.fromkeys(["ask-for-help", "dispute-test", "apply-message"], "agent"),
    "write-record": f"{SUBMITTERS} agent",
    "decide-record": SUBMITTERS,
    "expire-leases": "",
    # Last, since each of these invalidates some of the tokens.
    "give-up": "agent",
    "cancel-goal": SUBMITTERS,
    "answer-about-failures": "owner",
    "answer-question": "proposer",
    "begin-epoch": "owner",
}


@functools.cache
def build_arguments(name, goal):
    """Build valid arguments with a stale fence, so that an allowed call changes little."""
    steps = {"record-baseline": "baseline", "record-evidence": "validate"}
    steps |= dict.fromkeys(PROMOTER_COMMANDS, "promote") | {"finish-effect": "effect"}
    attempt, work = f"{goal}.1", samples.make_snapshot()
    values = {
        "goal": goal,
        "pem": Signer.derive("any").pem,
        "grant": {
            "goal": goal,
            "step": steps.get(name, "propose"),
            "attempt": attempt,
            "effect": f"{goal}.e1",
            "fence": 9,
            "term": 1,
        },
        "attempt": f"{goal}.2" if name == "cancel-attempt" else attempt,
        "terms": samples.make_spec(),
        "work": work,
        "commit": work.commit,
        "baseline": samples.BASELINE,
        "evidence": samples.make_evidence(work.commit),
        "spend": Spend(),
        "step": "baseline",
        "obstacle": "input",
        "provider": "openai",
        "role": "viewer",
        "keep": 0,
        "want": 0,
        "lifetime": 60,
        "price": None,
        "fingerprint": samples.DIGEST,
        **dict.fromkeys(["comment", "reason", "nonce", "host", "model", "account", "of"], "x"),
        "answer": "x",
        "checkout": "/code/third",
        "project": derive_project_id("/code/bills"),
        "base": samples.make_spec().base,
        "into": "main",
        "schedule": "x",
        "file": "x",
        "when": "weekly",
        "branch": "main",
        "mandate": {},
        "plan": f"{goal}/plan",
        "approve": True,
        "tasks": [{"id": "a", "objective": "Do it."}],
        "text": "",
        "period": 60,
        "effect": f"{goal}.e1",
        "hash": samples.DIGEST,
        "execution": 1,
        "report": "done",
        "state": "done",
        "samples": ({}, {}),
        "authorisation": make_authorisation("http://127.0.0.1:1"),
        "method": "GET",
        "target": "http://127.0.0.1:1",
        "path": "/",
        **REPORT,
        "pack": samples.DIGEST,
        **dict.fromkeys(["question", "answer", "record", "test"], "x"),
        "claim": {"text": "x", "revision": work.commit},
        "message": {
            "position": 1,
            "sender": "x",
            "role": "owner",
            "type": "x",
            "body": "",
            "at": 0,
        },
    }
    values |= {"checkout": "/code/bills", "state": "retired"} if name.endswith("-record") else {}
    command_type = commands.COMMANDS[name]
    required = {
        key: values[key] for key, field in command_type.model_fields.items() if field.is_required()
    }
    return command_type(**required, **({"slots": 9} if name == "set-limit" else {})).model_dump(
        mode="json"
    )


async def test_every_route_allows_exactly_the_expected_roles(board_server):
    goal, project = (
        await board_server.create_queued_goal(agents=2),
        derive_project_id("/code/bills"),
    )
    await board_server.create_queued_goal(checkout="/code/other")
    await board_server.assign(goal, token=hash_token("an attempt's"))
    await board_server.owner.execute(commands.ProposeEffect(goal=goal, **REPORT))
    await board_server.sql("UPDATE leases SET expires_at = now() + interval '1 hour'")
    await board_server.open_engagement("foreign")
    tokens = {role: f"test-{role}" for role in f"owner {WORKERS}".split()}
    tokens |= {"agent": "an attempt's", "stranger": "made up", "nobody": None}
    for name, role, scope in [
        ("member", Role.MEMBER, project),
        ("viewer", Role.VIEWER, project),
        ("outsider", Role.MEMBER, derive_project_id("/code/other")),
    ]:
        await board_server.owner.execute(commands.SetRole(account=name, role=role, project=scope))
        tokens[name] = await board_server.owner.issue_token(name, 600)

    digest = await board_server.owner.artifacts(project).put(b"{}")
    path_params = {
        "goal": goal,
        "project": project,
        "digest": digest,
        "name": "0" * 32,
        "operation": "x",
    }
    path_params |= {"effect": f"{goal}.e1", "attempt": f"{goal}.1", "record": "x", "key": digest}
    path_params["schedule"] = "x"
    bodies = {"POST /v1/goals/{goal}/logs": {"key": "k", "source": "s", "text": "t"}}
    bodies["POST /v1/goals/{goal}/runs/{key}"] = {
        "holder": "0" * 32,
        "history": digest,
        "max_age": 1,
    }
    bodies["PUT /v1/goals/{goal}/runs/{key}"] = {"holder": "0" * 32, "result": "forged"}

    async with httpx2.AsyncClient(base_url=board_server.url, trust_env=False) as http:

        async def is_allowed(route, token):
            method, path, body = "POST", f"/v1/commands/{route}", None
            if " " in route:
                (method, path), body = route.format(**path_params).split(), bodies.get(route, {})
            response = await http.request(
                method,
                path,
                params={"operation": uuid.uuid4().hex, "workflow": f"{goal}.1"},
                json=build_arguments(route, goal) if body is None else body,
                headers={"Authorization": f"Bearer {token}"} if token else {},
            )
            assert response.status_code in (200, 204, 401, 403, 404, 409), response.text
            return (
                response.status_code not in (401, 403) and "There is no goal" not in response.text
            )

        actual = {
            route: {caller for caller, token in tokens.items() if await is_allowed(route, token)}
            for route in ALLOWED
        }
        schema = (await http.get("/openapi.json")).json()["paths"]

    assert actual == {route: set(roles.split()) for route, roles in ALLOWED.items()}
    routes = {f"{method.upper()} {path}" for path in schema for method in schema[path]}
    assert {route.removeprefix("POST /v1/commands/") for route in routes} == {
        *ALLOWED,
        *(f"GET /health{suffix}" for suffix in ("", "/live", "/ready")),
    }


async def test_a_goal_is_directed_only_by_its_submitter_or_an_owner(board_server):
    project = derive_project_id("/code/bills")
    await board_server.create_queued_goal()
    submitter = await board_server.client(Role.MEMBER, "submitter", project)
    colleague = await board_server.client(Role.MEMBER, "colleague")
    goal = (await submitter.execute(commands.SubmitGoal(terms=samples.make_spec(chief={})))).goal
    grant = commands.GrantMandate(goal=goal, mandate={"max_tasks": 50})

    await submitter.execute(grant)
    with raises_refused("forbidden"):
        await submitter.execute(commands.DecidePlan(goal=goal, plan=f"{goal}/plan", approve=True))
    with raises_refused("forbidden"):
        await colleague.execute(grant)

    await board_server.owner.execute(
        commands.SetRole(account="colleague", role="owner", project=project)
    )
    await colleague.execute(grant)
    assert (await submitter.goal(goal)).mandate.granted_by == "colleague"


async def test_a_member_cannot_see_another_project(board_server):
    other_goal, own_goal = (
        await board_server.create_queued_goal(),
        await board_server.create_queued_goal(checkout="/code/other"),
    )
    digest = await board_server.owner.artifacts(derive_project_id("/code/bills")).put(b"private")
    member = await board_server.client(
        Role.MEMBER, "member", project := derive_project_id("/code/other")
    )

    assert [goal.goal for goal in await member.goals()] == [own_goal]
    assert [limit.name for limit in await member.limits()] == [project]
    with raises_refused("not_found") as error:
        await member.goal(other_goal + "x")
    assert f"mean {other_goal}" not in str(error.value)
    with raises_refused("not_found"):
        await member.artifacts(project).get(digest)


async def test_a_member_cannot_choose_which_worker_directories_are_mounted(board_server):
    await board_server.create_queued_goal()
    member = await board_server.client(Role.MEMBER, "member", derive_project_id("/code/bills"))
    spec = samples.make_spec()
    foreign_path_spec = spec.model_copy(
        update={"shell": spec.shell.model_copy(update={"path": ("/code/other/bin",)})}
    )

    goal = (await member.execute(commands.SubmitGoal(terms=foreign_path_spec))).goal
    assert (await member.terms(goal)).shell == spec.shell


async def test_a_member_cannot_sign_with_the_owners_key(board_server):
    await board_server.create_queued_goal()
    member = await board_server.client(Role.MEMBER, "member", derive_project_id("/code/bills"))
    signed = samples.make_spec().model_copy(update={"commits": CommitSettings(is_signed=True)})

    with pytest.raises(PurrallelError, match="--no-sign"):
        await member.execute(commands.SubmitGoal(terms=signed))


async def test_an_attempts_token_expires_with_its_lease(board_server):
    goal = await board_server.create_queued_goal()
    await board_server.assign(goal, token=hash_token("its own"))
    agent = await board_server.connect_with_token("its own")
    assert (await agent.task()).attempt == f"{goal}.1"

    await board_server.expire_leases()
    for request in (agent.task(), agent.execute(commands.GiveUp(goal=goal, reason="Late."))):
        with raises_refused("unauthenticated"):
            await request


async def test_a_new_epoch_revokes_issued_tokens_and_never_the_owners(board_server):
    old = await board_server.client(Role.VIEWER, "colleague")
    await board_server.owner.execute(commands.BeginEpoch())

    with raises_refused("unauthenticated"):
        await old.goals()
    assert await (await board_server.client(Role.VIEWER, "colleague")).goals() == []
    with raises_refused("built_in"):
        await board_server.owner.execute(commands.RevokeTokens(of="owner"))
