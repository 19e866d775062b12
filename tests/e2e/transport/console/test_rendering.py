"""What a reader meets: a narrow screen, a program's colours, an old link and a mistyped address."""

import pytest
from playwright.async_api import expect

from tests.support.programs.browser import visit
from tests.support.repos import FIX

GREEN, PLAIN = "rgb(91, 208, 140)", "rgb(220, 220, 230)"


@pytest.mark.slow
async def test_a_phone_shows_every_tab_and_every_result(cli, chromium):
    goal = cli.run(FIX).expect(0).goal
    link = cli("ui", f"{goal}.1").expect(0).out.strip()
    page = await visit(chromium, link, viewport={"width": 390, "height": 844})

    for tab in ("Review", "Tests"):
        await page.get_by_role("link", name=tab, exact=True).click()
        await page.wait_for_url(f"**/{tab.lower()}")
        fixed = page.locator(".results tr", has_text="test_remainder").locator("td:not(.test)")
        await expect(fixed).to_have_text(["failed", "passed", "not run again"])
        for element in await page.locator("#sections a, .results td, .results th:visible").all():
            bounds = await element.bounding_box()
            assert bounds["x"] + bounds["width"] <= 390, await element.inner_text()
    await expect(page.locator("#sections a").last).to_have_text("Audit")


async def test_colours_are_shown_as_they_come_and_other_escapes_stay_text(board_server, chromium):
    await board_server.assign(goal := await board_server.create_queued_goal())

    async def append_output(text):
        await board_server.proposer.append_log(goal, f"{goal}.1", text)

    await append_output("\x1b[1;32mpassed\x1b[0m plain \x1b[32m<b>open\n")
    page = await visit(chromium, await board_server.owner.create_console_link(f"attempts/{goal}.1"))
    await append_output("carried\x1b[m \x1b[8;30;40mhidden\x1b[0m \x1b[2J\x1b]8;;file:///x\x07\n")

    output = page.locator("#output")
    await expect(output).to_have_text(
        r"passed plain <b>open carried hidden \x1b[2J\x1b]8;;file:///x\x07"
    )
    for text, colour in [("passed", GREEN), ("plain", PLAIN), ("open", GREEN), ("carried", GREEN)]:
        await expect(output.get_by_text(text)).to_have_css("color", colour)
    await expect(output.get_by_text("passed")).to_have_css("font-weight", "700")
    await expect(output.get_by_text("hidden")).to_have_css("color", "rgb(157, 157, 174)")
    assert (await output.locator(":not(span)").count(), page.faults) == (0, [])


@pytest.mark.slow
async def test_a_used_link_opens_its_page_for_someone_who_is_signed_in(board_server, chromium):
    goal = await board_server.create_queued_goal()
    page = await visit(
        chromium, link := await board_server.owner.create_console_link(f"goals/{goal}")
    )

    await page.goto(link)
    await expect(page.locator(".crumbs")).to_contain_text(goal)

    await page.get_by_role("button", name="Sign out").click()
    await expect(page.locator("#problem")).to_have_text("This browser is not signed in.")
    assert (await page.goto(link)).status == 401
    await expect(page.locator("#problem")).to_contain_text("used already")


@pytest.mark.slow
async def test_a_bad_address_is_explained_in_words(board_server, chromium):
    goal = await board_server.create_queued_goal()
    page = await visit(chromium, await board_server.owner.create_console_link())

    for path, status, words in [
        ("goals?state=bogus", 400, 'There is no state "bogus". The states are: running,'),
        ("goals?state=faild", 400, "Did you mean failed?"),
        ("goals?page=0", 400, '"page" in this address must be at least 1.'),
        (f"goals?words={'x' * 201}", 400, "must be at most 200 characters long."),
        ("stats?days=soon", 400, '"days" in this address must be a whole number.'),
        ("stats?days=400", 400, "must be at most 366."),
        (f"audit?before={2**63}", 400, '"before" in this address is too large.'),
        ("knowledge?retired=perhaps", 400, "must be true or false."),
        (f"attempts/{goal}.1/tests?skip=-1", 400, "must be at least 0."),
        (f"attempts/{goal}.1/finding", 404, "is not an investigation."),
        ("changes", 400, '"after" in this address is missing.'),
        ("nowhere", 404, "The console has no page at this address."),
        ("leave", 404, "The console has no page at this address."),
    ]:
        assert (await page.goto(f"{board_server.url}/console/{path}")).status == status, path
        assert words in await page.inner_text("#problem")
