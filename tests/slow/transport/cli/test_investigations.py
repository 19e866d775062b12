"""Investigations from end to end, on the demo's example service."""

import json
import shlex
import uuid

import pytest
import tomlkit

from purrallel.transport.cli.demos.invoices import serve_invoices
from tests.support.cli import create_sleep_command, wait_for_result, wait_until
from tests.support.servers.targets import make_authorisation


@pytest.fixture
def service(cli, tmp_path):
    """With an authorisation, and a way to write a goal about it."""
    with serve_invoices("2.4.1") as running:
        running.name = f"staging-{uuid.uuid4().hex[:6]}"
        given = make_authorisation(running.url, name=running.name).model_dump(exclude_none=True)
        (tmp_path / "staging.toml").write_text(tomlkit.dumps(given))
        cli("authorisation", "record", tmp_path / "staging.toml").expect(0)

        def write_goal(*agents, revision="2.4.1"):
            investigation = {
                "authorisation": running.name,
                "target": running.url,
                "revision": revision,
            }
            investigation |= {"revision_at": "/version", "confirmed_by": {"reply_has": "Birch"}}
            fields = {"objective": "Invoices leak", "agent_cmds": agents, "attempts": 1}
            (tmp_path / "goal.toml").write_text(
                tomlkit.dumps(fields | {"investigation": investigation})
            )
            return "submit", tmp_path / "goal.toml", "--json"

        running.goal = write_goal
        yield running


def get(service, path):
    headers = {"X-Key": service.keys["Alder Bakery"]}
    address = f"os.environ['PURRALLEL_TARGET'] + {path!r}"
    script = f"import os, urllib.request as u; u.urlopen(u.Request({address}, None, {headers}))"
    return shlex.join(["python", "-c", script])


def build_finding_command(**more):
    finding = {"conclusion": "confirmed", "revision": "2.4.1", "summary": "They do."} | more
    return f"printf %s {shlex.quote(json.dumps(finding))} | purrallel-tool submit_finding"


def test_a_finding_that_the_validator_cannot_reproduce_is_not_confirmed(cli, repo, service):
    leak = get(service, "/invoices/2")
    agents = {
        f"{leak}; {build_finding_command()}": "has no reproduction",
        build_finding_command(reproduction=leak, revision="2.4.0"): "is for revision 2.4.0",
        f"{leak}; {build_finding_command(reproduction='echo Birch; exit 0')}": "no reply "
        "from the target",
        build_finding_command(
            reproduction=f"{get(service, '/admin')}; {leak}"
        ): "refused part of the reproduction",
        "echo confirmed > report.md": "not a finding",
    }
    repo.commit({"purrallel.toml": 'allow_hosts = "127.0.0.1"\nchecks = "true"\nmerge = true\n'})

    result = cli(*service.goal(*agents)).expect(1)

    assert result.states == ["rejected"] * len(agents)
    for attempt, reason in zip(result.json["attempts"], agents.values(), strict=True):
        assert reason in attempt["reason"]
    assert result.json["scope"]["resources"]["hosts"] == []
    assert f"## Inconclusive: {result.goal}" in cli("report", result.goal).expect(0).out
    assert ("/admin" in service.requested_paths, repo.list_delivery_branches()) == (False, [])


def test_only_the_named_revision_is_investigated(cli, service):
    early = cli(*service.goal("true", revision="2.4.0")).expect(2)
    assert (early.states, "not on revision 2.4.0" in early.err) == ([], True)

    def handle_after_deploy(path, key, answer=service.get_response):
        service.revision = "2.5.0" if key else service.revision
        return answer(path, key)

    service.get_response = handle_after_deploy
    late = cli(
        *service.goal(build_finding_command(reproduction=get(service, "/invoices/2")))
    ).expect(2)
    assert "not on revision 2.4.1" in late.err
    assert late.json["attempts"][0]["validation"] is None


def test_a_revocation_stops_both_agents_and_reproductions(cli, service):
    sleep, count_sleepers = create_sleep_command()
    goal = cli.start(*service.goal(sleep, build_finding_command(reproduction=sleep)))
    wait_until(lambda: count_sleepers() == 2, timeout=120)

    cli("authorisation", "revoke", service.name).expect(0)

    assert "was revoked by owner" in wait_for_result(goal).expect(2).err
    wait_until(lambda: count_sleepers() == 0)
