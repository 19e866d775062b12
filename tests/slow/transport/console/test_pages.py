"""The console in a real Chromium."""

import psutil
from playwright.async_api import expect

from purrallel import commands
from tests.support.cases import large_boards
from tests.support.cli import create_sleep_command, wait_until
from tests.support.programs.browser import visit
from tests.support.repos import FIXED, TESTS, write_command

HOSTILE = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>\x1b[2J\u202e{{7*7}}"
AS_TEXT = r"<img src=x onerror=alert(1)></pre><script>alert(2)</script>\x1b[2J\u202e{{7*7}}"
PHONE = {"viewport": {"width": 360, "height": 740}, "color_scheme": "dark"}


async def test_what_is_typed_outlasts_updates_and_reaches_the_board(board_server, chromium):
    diff = large_boards.build_new_file_diff("bills.py", 3)
    revised, rejected = [
        await large_boards.create_goal_awaiting_approval(board_server, diff) for _ in range(2)
    ]
    page = await visit(
        chromium, await board_server.owner.create_console_link(f"attempts/{revised}.1/review")
    )

    await page.get_by_role("button", name="Request changes").click()
    await expect(page.get_by_role("alert")).to_contain_text("comment cannot be used: it is empty")
    await page.get_by_label("Comment").fill("Keep the lists")
    stuck = await board_server.create_queued_goal()
    await board_server.assign(stuck)
    await board_server.owner.cancel(stuck)
    await board_server.sql("UPDATE attempts SET ended_at = ended_at - interval '1 hour'")
    await board_server.owner.execute(commands.SetLimit(slots=9))
    await expect(page.locator(".badge")).to_have_text("3")
    await page.get_by_role("button", name="Request changes").click()
    await expect(page.locator("blockquote")).to_have_text("Keep the lists")

    await page.get_by_role("link", name="Board").click()
    page.once("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="It has stopped").click()
    await expect(page.locator(".badge")).to_have_text("1")
    await page.get_by_role("link", name="Review").click()
    await page.get_by_label("Comment").fill("Too clever")
    page.once("dialog", lambda dialog: dialog.accept())
    await page.get_by_role("button", name="Reject").click()
    await expect(page.locator("#decision h2")).to_have_text("Rejected")

    assert (await board_server.owner.goal(rejected)).attempts[
        0
    ].reason == "rejected by owner: Too clever"
    assert (await board_server.owner.goal(revised)).state == "cancelled"
    assert not (await board_server.owner.goal(stuck)).attempts[0].holds_slot


async def test_a_long_diff_and_a_crowded_board_open(board_server, chromium):
    page = await visit(chromium, await board_server.owner.create_console_link())
    await expect(page.locator(".empty")).to_contain_text("purrallel run")

    await large_boards.clone_goal(
        board_server, old := await large_boards.create_failed_goal(board_server), 9_999
    )
    diff = large_boards.build_new_file_diff("bills.py", 19_990) + large_boards.build_new_file_diff(
        "tests/test_z.py", 10
    )
    await large_boards.create_goal_awaiting_approval(board_server, diff)
    await expect(page.locator("#failed .count")).to_have_text("10,000")

    await page.get_by_role("link", name="Review").click()
    await expect(page.locator(".file h3 code")).to_have_text(["tests/test_z.py", "bills.py"])
    numbers = page.locator(".file").last.locator(".added i + i")
    at_first = await numbers.count()
    await page.get_by_role("link", name="Show more").click()
    await expect(numbers).not_to_have_count(at_first)
    assert await numbers.all_inner_texts() == [str(n + 1) for n in range(await numbers.count())]
    await page.goto(f"{page.url}?file=1&row=19900")
    await expect(page.locator(".added").last).to_contain_text("# line 19990")

    await page.get_by_role("link", name="Goals").first.click()
    await page.wait_for_load_state()
    for keys in ("/", *f"{old}-9999", "Enter"):
        await page.keyboard.press(keys)
    await expect(page.locator("tbody tr")).to_have_count(1)
    await page.wait_for_load_state()
    for keys in ("j", "Enter"):
        await page.keyboard.press(keys)
    await expect(page.locator(".crumbs")).to_contain_text(f"{old}-9999")


def kill_sleep(sleep):
    """End the one `sleep` that this test's agent is waiting in."""
    listed = psutil.process_iter
    wait_until(lambda: [p for p in listed(["cmdline"]) if p.info["cmdline"] == sleep.split()])[
        0
    ].kill()


async def test_a_goal_is_seen_through_without_a_reload_and_its_text_stays_text(cli, chromium):
    sleep, _ = create_sleep_command()
    as_tuples = FIXED.replace("[total", "tuple(total").replace(")]", "))")
    agent = (
        f"echo 'first {HOSTILE}'; {sleep}; echo 'then {HOSTILE}'\n"
        + write_command("bills.py", f"{as_tuples}# {HOSTILE}")
        + write_command("a <img src=x> é.txt", "plain")
        + write_command("tests/test_bills.py", TESTS.replace("[30, 30, 30]", "(30, 30, 30)"))
    )
    goal = cli.run(agent, "--detach", objective=f"tuples {HOSTILE}").expect(0).goal

    watching = await visit(chromium, cli("ui", goal).expect(0).out.strip())
    root = watching.url.removesuffix(f"/goals/{goal}")
    board, attempt = [await watching.context.new_page() for _ in range(2)]
    await board.goto(root)
    await expect(watching.locator("#attempts .pill")).to_have_text("running")
    await expect(board.locator("#running")).to_contain_text(goal)
    await attempt.goto(f"{root}/attempts/{goal}.1")
    await expect(attempt.locator("#output")).to_contain_text(f"first {AS_TEXT}")
    for page in (watching, board, attempt):
        await page.evaluate("window.neverReloaded = true")

    kill_sleep(sleep)
    await expect(attempt.locator("#output")).to_contain_text(f"then {AS_TEXT}")
    await expect(watching.locator("#head .pill")).to_have_text("awaiting approval")
    await expect(board.locator(f".urgent a[href$='{goal}']")).to_have_text(f"tuples {AS_TEXT}")

    review = await visit(chromium, cli("ui", f"{goal}.1").expect(0).out.strip(), **PHONE)
    await review.get_by_role("link", name="Review").click()
    names = ["tests/test_bills.py", "a <img src=x> é.txt", "bills.py"]
    await expect(review.locator(".file h3 code")).to_have_text(names)
    await expect(review.locator(".added .comment")).to_have_text(f"# {AS_TEXT}")
    even = review.locator(".results tr", has_text="test_even").locator("td")
    await expect(even).to_have_text(
        ["tests/test_bills.py::test_even", "passed", "failed", "passed"]
    )
    await review.wait_for_load_state()  # Unlike a click, a key does not wait for it to be drawn.
    await review.evaluate("window.neverReloaded = true")
    await review.get_by_role("button", name="Approve").press("Enter")

    await expect(review.locator("#decision h2")).to_have_text("Delivered")
    await expect(watching.locator("#head .pill")).to_have_text("delivered")
    await expect(board.locator("#delivered")).to_contain_text(goal)
    await expect(attempt.locator(".delivery")).to_contain_text("delivery accepted")
    await expect(attempt.locator("#timeline")).to_contain_text("The candidate was approved")
    for page in (watching, board, attempt, review):
        assert await page.evaluate("window.neverReloaded")
        assert await page.locator("main img, main script").count() == 0

    at = f"attempts/{goal}.1"
    for path in ("", "goals", f"goals/{goal}", at, f"{at}/review", f"{at}/tests", "stats", "audit"):
        assert (await review.goto(f"{root}/{path}")).status == 200
        assert await review.evaluate("document.documentElement.scrollWidth") <= 360, path
        assert await review.locator("main img, main script").count() == 0
        assert not {"\x1b", "\u202e"} & set(await review.content())
    assert watching.faults == review.faults == []
