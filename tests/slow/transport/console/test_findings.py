"""An investigation's pages."""

import re

from playwright.async_api import expect

from purrallel import commands
from purrallel.models.results.evidence import Verdict
from purrallel.models.results.investigations import Finding
from purrallel.models.states import Step
from tests.support import samples
from tests.support.programs.browser import visit
from tests.support.servers.targets import make_authorisation, make_investigation_fields

ABOUT_CHANGES = re.compile("Proved|not been validated|purrallel merge|Checks on the base")


async def test_a_finding_shows_its_conclusion_reproduction_and_replies(stack, chromium):
    name = re.search(r"--authorisation (\S+)", stack("demo", "investigation").expect(0).out)[1]
    confirmed, refuted = stack("report", "--authorisation", name, "--json").json["conclusions"]
    page = await visit(chromium, stack("ui").expect(0).out.strip())
    root = page.url

    for goal, conclusion, statuses in (
        (confirmed, "confirmed", ["200"]),
        (refuted, "refuted", ["401", "401"]),
    ):
        await page.goto(f"{root}goals?words={goal}")
        await expect(page.locator("tbody .pill")).to_have_text(conclusion)
        await page.locator("tbody a").click()
        await expect(page.locator("#head .pill")).to_have_text(conclusion)
        assert not ABOUT_CHANGES.search(await page.inner_text("main"))
        await expect(page.get_by_role("link", name="Merge")).to_have_count(0)

        for path in ("finding", "review", "tests"):
            await page.goto(f"{root}attempts/{goal}.1/{path}")
            await expect(page.locator("#conclusion strong")).to_have_text(f"{conclusion.title()}.")
            await expect(page.locator("#replies .pill")).to_have_text(statuses)
            await expect(page.locator("#reproduction")).to_contain_text("python get.py /invoices/")
            assert not ABOUT_CHANGES.search(await page.inner_text("main"))
        assert f"The hypothesis is {conclusion}" in stack("show", goal).expect(0).out
    await page.goto(f"{root}goals/{confirmed}")
    await expect(page.locator("#replies")).to_contain_text("Birch Cycles")


async def test_a_claim_that_was_not_reproduced_concludes_nothing(board_server, chromium):
    url = "http://127.0.0.1:9"  # Nothing is sent: this board has no worker.
    await board_server.owner.execute(
        commands.RecordAuthorisation(authorisation=make_authorisation(url))
    )
    goal = await board_server.create_goal_in_review(attempts=1, **make_investigation_fields(url))
    page = await visit(
        chromium, await board_server.owner.create_console_link(f"attempts/{goal}.1/finding")
    )
    await expect(page.locator("#conclusion")).to_contain_text("None yet")

    claim = Finding(conclusion="confirmed", revision="1", summary="<b>Sure", reproduction="false")
    artifacts = board_server.validator.artifacts((await board_server.owner.goal(goal)).project)
    fields = {"finding": await artifacts.put(claim.model_dump_json().encode())}
    evidence = samples.make_evidence(samples.make_snapshot().commit, Verdict.REJECTED).model_copy(
        update=fields
    )
    grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    await board_server.validator.execute(commands.RecordEvidence(grant=grant, evidence=evidence))

    await expect(page.locator("#conclusion strong")).to_have_text("Inconclusive.")
    await expect(page.locator("#finding")).to_contain_text("<b>Sure")
    await expect(page.locator("#replies")).to_have_count(0)
