"""Knowledge and messages in the console, in a real browser."""

from playwright.async_api import expect

from purrallel import commands
from purrallel.activities.proposer.mailbox import Mailbox
from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.domain.purrmind.packs import select
from purrallel.knowledge import Claim, Source
from purrallel.models.tokens import generate_token, hash_token
from tests.support.link import start_link_cluster
from tests.support.programs.browser import visit

MARKUP = "<img src=x onerror=alert(1)> Round half even."


async def test_a_person_writes_to_an_attempt_and_verifies_its_claim(
    database_url, tmp_path, chromium
):
    async with start_link_cluster(database_url, tmp_path) as cluster:
        board_server, token = cluster.board_server, generate_token()
        await cluster.node()
        grant = await board_server.assign(
            goal := await board_server.create_queued_goal(), token=hash_token(token)
        )
        lease = HeldLease(board_server.proposer, None, grant)
        own, page = (
            await board_server.connect_with_token(token),
            await visit(chromium, await board_server.owner.create_console_link()),
        )

        await page.goto(f"{board_server.url}/console/attempts/{goal}.1")
        await page.get_by_label("Message").fill(MARKUP)
        await page.get_by_role("button", name="Send").click()
        messages, timeline = page.locator("#messages"), page.locator("#timeline")
        await expect(messages).to_contain_text(MARKUP)
        await expect(page.get_by_label("Message")).to_have_value("")
        await expect(timeline).to_contain_text("durable ack")
        assert "projection applied" not in await timeline.inner_text()
        assert "not saved" in await messages.inner_text()

        async with Mailbox(own, await board_server.owner.goal(goal), lease):
            await expect(timeline).to_contain_text("projection applied")
        assert "not saved" not in await messages.inner_text()

        source = Source(path="bills.py", object="1" * 40)
        claim = Claim(text=MARKUP, revision="b" * 40, sources=(source,))
        record = await own.knowledge.propose("/code/bills", claim)
        await page.goto(f"{board_server.url}/console/knowledge?words=rounding")
        await page.get_by_role("link", name=record.id).click()
        await page.get_by_role("button", name="Verify").click()
        await expect(page.locator("#versions")).to_contain_text("Verified by owner")
        assert await page.locator("main img").count() == 0

        later = await board_server.assign(other := await board_server.create_queued_goal())
        pack = select(
            await board_server.owner.knowledge.search(), record.project, [other], "c" * 40, {}
        )
        digest = await board_server.proposer.artifacts(record.project).put(pack.encoded)
        await board_server.proposer.execute(commands.KeepPack(grant=later, pack=digest))
        await expect(page.locator("#versions")).to_contain_text("stale at ccccccc")
