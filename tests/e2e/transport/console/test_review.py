"""Reviewing and deciding in a real Chromium: nothing typed is lost, and nothing happens twice."""

import asyncio
import re

import pytest
from playwright.async_api import expect

from purrallel import commands
from purrallel.knowledge import Claim
from purrallel.models.ids import derive_project_id
from purrallel.models.results.evidence import Verdict
from purrallel.models.states import Step
from tests.support import samples
from tests.support.cases import large_boards
from tests.support.cli import create_sleep_command, wait_until
from tests.support.console import click_button, drop_next_response, open_console, wait_for_goal_page
from tests.support.programs.browser import visit
from tests.support.repos import FIX, FIXED, QUICK_CHECK, TESTS, write_command

DIFF = large_boards.build_new_file_diff("bills.py", 300) + large_boards.build_new_file_diff(
    "more.py", 3
)
TOOLS = {"deploy": {"description": "Deploy it", "command": "true"}}


async def open_review(board_server, chromium, goal):
    return await visit(
        chromium, await board_server.owner.create_console_link(f"attempts/{goal}.1/review")
    )


async def add_line_comment(page, location, text):
    await click_button(page, f"Add a remark on {location}")
    await page.keyboard.insert_text(text)


@pytest.mark.slow
async def test_remarks_on_lines_reach_the_agent_and_its_revision_shows_what_changed(cli, chromium):
    fee = "\n\ndef fee(total):\n    if total > 100:\n        return 7\n    return 5\n"
    test = "\n\ndef test_fee():\n    import bills\n\n    assert bills.fee(1) == 5\n"
    agent = (
        'if grep -q "def fee" bills.py; then cat "$PURRALLEL_PROMPT_FILE"\n'
        "sed -i 's/return 7/return 8/' bills.py; exit; fi\n"
        + write_command("bills.py", FIXED + fee)
        + write_command("tests/test_bills.py", TESTS + test)
    )
    goal = cli.run(agent).expect(0).json
    page = await open_console(chromium, cli, goal["chosen"])
    await page.get_by_role("link", name="Review").click()

    survivors = [
        mutant for mutant in goal["attempts"][0]["validation"]["faults"] if not mutant["noticed"]
    ]
    assert survivors
    await expect(page.locator(".unnoticed i + i")).to_have_text([str(e["line"]) for e in survivors])
    await expect(page.locator(".fault").first).to_contain_text(survivors[0]["what"])

    await add_line_comment(page, "line 7 of bills.py", "Make it <b>8</b>\nand no more")
    await add_line_comment(page, "removed line 2 of bills.py", "Good riddance")
    await page.get_by_label("Comment").fill("Nearly there")
    await click_button(page, "Request changes")
    revision = cli("wait", await wait_for_goal_page(page), "--json").expect(0).json
    expected_comment = (
        "Nearly there\n\n"
        "bills.py, removed line 2:\n> return [total // people] * people\nGood riddance\n\n"
        "bills.py, line 7:\n> return 7\nMake it <b>8</b>\nand no more"
    )
    assert expected_comment in cli.logs(revision["goal"])

    await page.goto(f"{page.url.partition('/goals/')[0]}/attempts/{revision['chosen']}/review")
    assert await page.locator(".request blockquote").inner_text() == expected_comment
    await expect(page.locator(".file")).to_have_count(2)
    await page.get_by_role("link", name="Since the last revision").click()
    await expect(page.locator("#diff .removed code")).to_have_text(["return 7"])
    await expect(page.locator("#diff .added code")).to_have_text(["return 8"])
    assert page.faults == []


async def test_a_request_for_changes_opens_one_goal_however_it_is_sent_again(
    board_server, chromium
):
    goal = await large_boards.create_goal_awaiting_approval(board_server, DIFF)
    tabs = [await open_review(board_server, chromium, goal) for _ in range(3)]
    for tab, text in zip(tabs, ["Keep the lists", "Keep the lists", "Other words"], strict=True):
        await tab.route("**/review", lambda route: route.abort())  # So it goes on showing its form.
        await tab.get_by_label("Comment").fill(text)
    page, same, other = tabs

    await drop_next_response(page, "**/revise-goal")
    await click_button(page, "Request changes")
    await expect(page.get_by_role("alert")).to_contain_text("No answer came")
    revision = (await board_server.owner.goal(goal)).revised_as
    for tab in (page, same):
        await click_button(tab, "Request changes")
        assert await wait_for_goal_page(tab) == revision
    await click_button(other, "Request changes")
    await expect(other.get_by_role("alert")).to_contain_text(f"already been revised as {revision}")

    await page.unroute_all()
    await page.go_back()
    await expect(page.locator("#decision")).to_contain_text(f"It was revised as {revision}")
    await expect(page.get_by_role("button", name="Request changes")).to_have_count(0)
    await expect(page.locator("#unsent")).to_be_hidden()
    await other.unroute_all()
    await expect(other.locator("#unsent")).to_contain_text("Other words")
    assert len(await board_server.owner.goals()) == 2


@pytest.mark.slow
async def test_typed_text_outlasts_other_pages_and_goes_with_an_approval(board_server, chromium):
    goal = await large_boards.create_goal_awaiting_approval(board_server, DIFF)
    page = await open_review(board_server, chromium, goal)
    await page.get_by_label("Comment").fill("Fine by me,\nthis once")
    await add_line_comment(page, "line 2 of bills.py", "A better name, next time")

    await page.get_by_text("Go to a file").click()
    await page.locator("details").get_by_role("link", name="more.py").click()
    await add_line_comment(page, "line 3 of more.py", "Never mind")
    await page.locator(".line-comment").get_by_role("button", name="Remove").click()
    await page.get_by_role("link", name="Tests", exact=True).click()
    await page.get_by_role("link", name="Review").click()
    await expect(page.get_by_label("Remark on line 2 of bills.py", exact=True)).to_have_value(
        "A better name, next time"
    )
    await page.get_by_role("button", name="Approve").press("Enter")

    await expect(page.locator("#decision blockquote")).to_contain_text("A better name")
    await expect(page.locator("#decision h2")).to_be_focused()
    note = (await board_server.owner.goal(goal)).approval.note
    assert note.startswith("Fine by me,\nthis once\n\nbills.py, line 2:")
    assert "Never mind" not in note
    assert await page.evaluate("Object.keys(localStorage)") == []
    assert page.faults == []


@pytest.mark.slow
async def test_a_page_whose_script_is_slow_to_come_still_asks_first(board_server, chromium):
    goal = await large_boards.create_goal_awaiting_approval(board_server, DIFF)
    page = await open_review(board_server, chromium, goal)

    async def handle_with_delay(route):
        await asyncio.sleep(2)
        await route.continue_()

    await page.route("**/drafts.js", handle_with_delay)
    await page.reload(wait_until="commit")
    page.on("dialog", lambda dialog: dialog.dismiss())
    async with page.expect_event("dialog", timeout=20_000):
        await click_button(page, "Reject")

    assert (await board_server.owner.goal(goal)).state == "awaiting_approval"


@pytest.mark.slow
async def test_a_rejection_asks_first_and_its_long_reason_is_kept_whole(board_server, chromium):
    goal = await large_boards.create_goal_awaiting_approval(board_server, DIFF)
    page = await open_review(board_server, chromium, goal)
    reason = "\n\n".join(f"{number}. This will not do." for number in range(300))

    await page.get_by_label("Comment").fill(reason * 2)
    await click_button(page, "Reject")  # Playwright says no to the question.
    page.on("dialog", lambda dialog: dialog.accept())
    await click_button(page, "Reject")
    await expect(page.get_by_role("alert")).to_contain_text("the limit is 8,000")
    await expect(page.get_by_label("Comment")).to_have_value(reason * 2)

    await page.get_by_label("Comment").fill(reason)
    await click_button(page, "Reject")
    await expect(page.locator("#decision h2")).to_have_text("Rejected")
    assert reason in await page.locator("#summary").inner_text()


@pytest.mark.slow
async def test_a_testers_next_try_shows_the_rejection_that_it_answers(cli, chromium):
    test = "from bills import split\n\n\ndef test_odd():\n    assert sum(split(7, 2)) == 7"
    tester = (
        write_command("tests/test_odd.py", test)
        + 'echo "# $PURRALLEL_ATTEMPT" >> tests/test_odd.py'
    )
    goal = cli.run(FIX, "--tester-cmd", tester, "--approve-tests", attempts=2).expect(3).goal
    cli("reject", goal, "--reason", "Once more,\nplease")
    cli("wait", goal).expect(3)

    page = await open_console(chromium, cli, goal)
    await page.get_by_role("link", name="Review", exact=True).click()
    await page.get_by_role("link", name="Since the last revision").click()

    await expect(page.locator("#diff .added code")).to_have_text([f"# {goal}.2"])
    assert await page.locator(".request blockquote").inner_text() == "Once more,\nplease"
    cli("cancel", goal).expect(0)


async def test_what_cannot_be_taken_back_is_not_done_on_one_click(board_server, chromium):
    goal = await large_boards.create_goal_awaiting_approval(board_server, DIFF, tools=TOOLS)
    proposal = commands.ProposeEffect(goal=goal, tool="deploy", arguments={})
    effect = (await board_server.owner.execute(proposal)).effect
    claim = Claim(text="Use tabs", revision="b" * 40)
    record = commands.WriteRecord(
        record="k-0123456789", checkout=samples.make_spec().checkout, claim=claim
    )
    await board_server.owner.execute(record)
    page = await open_review(board_server, chromium, goal)
    root, posted = page.url.partition("/attempts")[0], []
    page.on("request", lambda request: request.method == "POST" and posted.append(request.url))

    for path, label in [
        (f"effects/{effect}", "Refuse"),
        (f"attempts/{goal}.1/review", "Reject"),
        (f"knowledge/{record.record}", "Retire for good"),
    ]:
        await page.goto(f"{root}/{path}")
        page.once("dialog", lambda dialog: dialog.dismiss())
        await click_button(page, label)
        assert posted == []
        page.once("dialog", lambda dialog: dialog.accept())
        await click_button(page, label)
        await expect(page.get_by_role("button", name=label)).to_have_count(0)
        assert posted.pop()


@pytest.mark.slow
async def test_a_page_open_during_validation_gets_the_results_with_approve(board_server, chromium):
    goal = await board_server.create_queued_goal()
    artifacts = board_server.proposer.artifacts(derive_project_id(samples.make_spec().checkout))
    work = samples.make_snapshot().model_copy(update={"diff": await artifacts.put(DIFF.encode())})
    grant = await board_server.assign(goal)
    await board_server.proposer.execute(commands.SubmitCandidate(grant=grant, work=work))
    page = await open_review(board_server, chromium, goal)
    await expect(page.locator("#changes")).to_contain_text("The checks are running")

    run = '{"exit_code": 0, "tests": {"test_even": "passed"}}'
    baseline = f'{{"check": "pytest", "per_test": true, "run": {run}}}'
    results = await artifacts.put(f'[{{"baseline": {baseline}, "held": {run}}}]'.encode())
    evidence = samples.make_evidence(work.commit, Verdict.CHANGED_EXPECTATIONS)
    evidence = evidence.model_copy(update={"results": results})
    grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    await board_server.validator.execute(commands.RecordEvidence(grant=grant, evidence=evidence))

    await page.get_by_role("button", name="Approve").wait_for()
    output = await page.inner_text("main")
    assert "test_even" in output
    assert "not been validated" not in output


@pytest.mark.slow
async def test_a_review_follows_its_change_onto_a_target_that_has_moved(cli, repo, chromium):
    goal = cli.run(FIX, "--merge", "--review", "person", check=QUICK_CHECK).expect(3).goal
    page = await open_console(chromium, cli, f"{goal}.1")
    await page.get_by_role("link", name="Review").click()
    repo.commit({"README": "moved on"})

    await click_button(page, "Approve")

    await expect(page.locator("#decision h2")).to_have_text("Merged")
    await page.locator("#decision").get_by_role("link", name="attempt 2").click()
    await expect(page.locator("#decision")).to_contain_text(repo.git("rev-parse", "main")[:12])


@pytest.mark.slow
async def test_an_effect_that_is_approved_here_is_confirmed_with_its_note(cli, repo, chromium):
    repo.commit({"purrallel.toml": '[tools.deploy]\ndescription = "Deploy"\ncommand = "sleep 1"'})
    goal = cli.run(f"echo '{{}}' | purrallel-tool deploy\n{FIX}", check=QUICK_CHECK).expect(0).goal
    page = await open_console(chromium, cli, goal)
    await page.get_by_role("link", name="Decide").click()
    await page.get_by_label("Note").fill("Agreed with\noperations")
    await page.reload()

    await click_button(page, "Approve")
    await expect(page.locator("#facts")).to_contain_text("Approval")
    await page.close()

    effect = wait_until(
        lambda: get_if_done(cli("effects", f"{goal}.e1", "--json").json["effects"][0])
    )
    facts = {fact["kind"]: fact for fact in effect["facts"]}
    assert facts["approval"]["detail"] == "Agreed with\noperations"
    assert facts["confirmation"]["by"] == "owner"


def get_if_done(effect):
    return effect if effect["state"] == "done" else None


@pytest.mark.slow
async def test_a_live_refresh_and_sending_leave_the_cursor_in_its_field(
    cli, board_server, chromium
):
    goal = await large_boards.create_goal_awaiting_approval(board_server, DIFF)
    page = await open_review(board_server, chromium, goal)
    await page.get_by_label("Comment").fill("Half a thought")
    await page.keyboard.press("Home")
    commit = samples.make_snapshot().commit
    await board_server.sql(
        "UPDATE goals SET submitted_by = 'ann'"
    )  # This changes the form's last line.
    await board_server.owner.execute(commands.SetLimit(slots=9))
    await expect(page.locator(".sources")).to_contain_text("None came with your sign-in")
    await page.keyboard.type("Only ")
    await expect(page.get_by_label("Comment")).to_have_value("Only Half a thought")
    await board_server.owner.approve(goal, commit)
    await expect(page.locator("#unsent")).to_contain_text("Only Half a thought")

    goal = cli.run(create_sleep_command()[0], "--detach", check=QUICK_CHECK).expect(0).goal
    wait_until(lambda: cli.show(goal).states == ["running"])
    page = await open_console(chromium, cli, f"{goal}.1")
    await page.get_by_label("Message").fill("x" * 16_001)
    await click_button(page, "Send")
    await expect(page.get_by_role("alert")).to_contain_text(re.compile("16,?000"))
    for count in (1, 2):
        await page.get_by_label("Message").fill("Try harder")
        await click_button(page, "Send")
        await expect(page.locator("#messages .prose")).to_have_count(count)
        await expect(page.get_by_label("Message")).to_be_focused()
        await expect(page.get_by_label("Message")).to_be_empty()
    cli("cancel", goal).expect(0)
