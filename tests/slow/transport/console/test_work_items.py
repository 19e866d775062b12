"""A work item has one card and one current state, in the console and in `show`."""

import re
import shutil
import uuid

from playwright.async_api import expect

from purrallel import commands
from tests.support.programs.browser import visit
from tests.support.repos import FIX, FIXED, TESTS, write_command

IS_FIXED = "! grep -q '\\* people' bills.py"


def make_unique(objective):
    """The stack is shared, so a test finds its own cards by their objective."""
    return f"{objective} {uuid.uuid4().hex[:8]}"


async def test_a_goal_is_one_card_through_its_revision_merge_and_rollback(cli, chromium):
    objective = make_unique("fix the rounding")
    first = cli.run(FIX, check=IS_FIXED, objective=objective).expect(0).goal
    board = await visit(chromium, cli("ui").expect(0).out.strip())
    root, page = board.url, await board.context.new_page()
    cards = board.locator(".goal", has_text=objective)
    await page.goto(f"{root}goals/{first}")

    revision = (
        cli("revise", first, "Add notes", "--agent-cmd", "touch NOTES", "--json").expect(0).goal
    )
    merge = cli("merge", revision, "--json").expect(0).goal

    await expect(cards).to_have_text([re.compile("Merged into main")])
    await expect(page.locator("#head .pill")).to_have_text("merged")
    for goal in (first, revision, merge):
        output = cli("show", goal).expect(0).out
        assert re.search("Now +Merged into main", output)
        assert "delete the branch" not in output
        assert "purrallel merge" not in output
    await page.goto(f"{root}attempts/{revision}.1/review")
    await expect(page.locator("#summary")).to_contain_text(f"purrallel rollback {revision}")

    rollback = cli("rollback", revision, "--json").expect(0).goal

    await expect(cards).to_have_text([re.compile("Rolled back from main")])
    await expect(board.locator("#undone")).to_contain_text(objective)
    await expect(page.locator("#summary")).to_contain_text("none is needed: it was rolled back")
    await cards.click()
    for goal in (first, revision, merge, rollback):
        await board.locator("#story").get_by_role("link", name=goal).click()
        await expect(board.locator("#story [aria-current]")).to_contain_text(goal)
        await expect(board.locator("#head .pill")).to_have_text("rolled back")
        assert "merged into" not in (await board.inner_text("main")).lower()
        output = cli("show", goal).expect(0).out
        assert re.search("Now +Rolled back from main", output)
        assert "merged into" not in output.lower()
    assert cli("show", revision).expect(0).out.count("purrallel rollback") == 0
    await expect(board.locator("#story q")).to_have_text("Add notes")

    await board.goto(f"{root}goals?words={rollback}")
    await expect(board.locator("tbody .pill")).to_have_text(["rolled back"])


async def test_a_merge_made_with_git_is_seen_and_no_longer_offered(cli, repo, chromium):
    objective = make_unique("merge it by hand")
    delivered = cli.run(FIX, check=IS_FIXED, objective=objective).expect(0)
    page = await visit(chromium, cli("ui").expect(0).out.strip())
    root, card = page.url, page.locator(".goal", has_text=objective)
    await card.click()
    await expect(page.get_by_role("link", name="Merge", exact=True)).to_be_visible()

    repo.git("merge", "--no-ff", "--no-edit", delivered.json["branch"])

    await page.reload()
    await expect(page.locator("#head .pill")).to_have_text("merged")
    await expect(page.get_by_role("link", name="Merge", exact=True)).to_have_count(0)
    await page.goto(f"{root}attempts/{delivered.goal}.1/review")
    assert "delete the branch" not in await page.inner_text("main")
    await page.goto(f"{root}goals?words={delivered.goal}")
    await expect(page.locator("tbody .pill")).to_have_text(["merged"])
    await page.goto(root)
    await expect(card).to_contain_text("Merged into")

    shutil.rmtree(repo.path)  # The pages still open, and say what the board knows.
    await page.goto(f"{root}goals/{delivered.goal}")
    await expect(page.locator("#head .pill")).to_have_text("delivered")


async def test_a_rollback_counts_against_the_goal_that_it_undoes(cli, chromium):
    agent = f"{FIX}# {uuid.uuid4().hex}"
    goal = cli.run(agent, "--merge", check=IS_FIXED).expect(0).goal
    page = await visit(chromium, cli("ui", goal).expect(0).out.strip())
    await expect(page.locator(".outcome")).to_contain_text("Merged into main")

    cli("rollback", goal).expect(0)

    await expect(page.locator("#story")).to_contain_text("Rolled back from main")
    assert f"Rolled back: {goal}" in cli("show", goal).expect(0).out
    own = cli("stats", "--json").expect(0).json["by_agent"][agent]
    figures = [own[key] for key in ("goals", "rollback_rate", "rework", "interventions")]
    assert figures == [1, 1, 0, 1]


async def test_a_failure_that_is_retried_and_approved_reads_as_a_delivery(cli, chromium):
    objective, as_tuples = make_unique("use tuples"), FIXED.replace("[total", "tuple(total")
    agent = write_command("bills.py", as_tuples.replace(")]", "))"))
    agent += write_command("tests/test_bills.py", TESTS.replace("[30, 30, 30]", "(30, 30, 30)"))
    failed = cli.run("false", objective=objective).expect(1).goal
    retry = cli("retry", failed, "--agent-cmd", agent, "--json").expect(3).goal
    page = await visit(chromium, cli("ui").expect(0).out.strip())
    await expect(page.locator(".urgent li", has_text=objective)).to_contain_text("Approve it if")
    await expect(page.locator(".goal", has_text=objective)).to_have_count(0)

    approval_output = cli("approve", retry).expect(0).out

    card = page.locator("#delivered .goal", has_text=objective)
    await expect(card).to_contain_text("Approved by owner")
    await expect(page.locator(".goal", has_text=objective)).to_have_count(1)
    texts, root = [approval_output, cli("show", retry).expect(0).out], page.url
    for path in (f"goals/{retry}", f"attempts/{retry}.1", f"attempts/{retry}.1/review"):
        await page.goto(root + path)
        texts.append(await page.inner_text("main"))
    assert not [text for text in texts if re.search("Approve it if|so that needs review", text)]
    assert f"purrallel show {retry}" in cli("show", failed).expect(0).out


async def test_a_question_is_a_card_with_its_answer(board_server, chromium):
    goal = await board_server.create_queued_goal(
        objective="How does it round?", is_question=True, checks=()
    )
    grant = await board_server.assign(goal)
    page = await visit(chromium, await board_server.owner.create_console_link())
    await expect(page.locator("#running .goal")).to_contain_text("Question")

    await board_server.proposer.execute(
        commands.AnswerQuestion(grant=grant, answer="Down.\n<b>Always")
    )

    await page.locator("#answered .goal", has_text="Down. <b>Always").click()
    await expect(page.locator("#answer")).to_contain_text("nobody has checked it")
    assert await page.inner_text(".answer") == "Down.\n<b>Always"
    assert "Checks on the base" not in await page.inner_text("main")
