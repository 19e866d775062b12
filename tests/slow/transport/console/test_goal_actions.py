"""Starting, retrying, merging and rolling back goals in a real Chromium, on a real stack."""

import json
import uuid

from playwright.async_api import expect

from purrallel.models.ids import derive_project_id
from tests.support.cases import large_boards
from tests.support.cli import Cli
from tests.support.console import click_button, drop_next_response, open_console, wait_for_goal_page
from tests.support.programs.browser import visit
from tests.support.repos import BUGGY, FIX, FIXED, QUICK_CHECK, Repo
from tests.support.servers.github import TOKEN, serve_github
from tests.support.servers.model_calls import (
    build_anthropic_reply,
    build_model_call,
    serve_raw_http,
)


def build_config(agent, **more):
    fields = {"checks": [QUICK_CHECK], "agent_cmds": [agent], "attempts": 1, **more}
    return {"purrallel.toml": "".join(f"{k} = {json.dumps(v)}\n" for k, v in fields.items())}


def list_goals(cli, repo):
    listed = cli("status", "--json").expect(0).json["goals"]
    return {goal["goal"] for goal in listed if goal["repo"] == str(repo.path)}


def create_member(cli, repo, **variables):
    account = f"ann-{uuid.uuid4().hex[:8]}"
    cli("access", "grant", account, "member", "--repo", str(repo.path)).expect(0)
    token = cli("access", "token", account).expect(0).out.strip()
    return account, Cli(repo.path.parent, PURRALLEL_TOKEN=token, **variables)


async def start(page, repo, objective):
    await page.get_by_role("link", name="New goal").first.click()
    await page.get_by_label("Project").select_option(derive_project_id(str(repo.path)))
    await page.get_by_label("Objective").fill(objective)
    await click_button(page, "Start")


async def test_a_goal_is_started_merged_and_rolled_back_and_each_happens_once(cli, repo, chromium):
    first = cli.run("true", check=QUICK_CHECK).expect(1).goal
    repo.commit(build_config(FIX))
    repo.write({"notes.txt": "not committed"})
    page = await open_console(chromium, cli)

    await drop_next_response(page, "**/new")
    await page.route("**/new", lambda route: route.continue_(), times=1)  # The page itself.
    with cli.pause_agents():
        await start(page, repo, "share the <b>rest</b>\nfairly")
        await expect(page.get_by_role("alert")).to_contain_text("No answer came")
        await page.reload()
        await click_button(page, "Start")
        goal = await wait_for_goal_page(page)
        await expect(page.locator(".notices")).to_contain_text("left out: notes.txt")
    assert (
        cli("wait", goal, "--json").expect(0).json["objective"] == "share the <b>rest</b>\nfairly"
    )
    assert list_goals(cli, repo) == {first, goal}

    await page.get_by_role("link", name="Merge", exact=True).click()
    await expect(page.get_by_label("Into the branch")).to_have_value("main")
    await page.get_by_label("Into the branch").fill("mian")
    await click_button(page, "Merge")
    await expect(page.get_by_role("alert")).to_contain_text("Did you mean main?")
    await page.get_by_label("Into the branch").fill("main")
    await click_button(page, "Merge")
    merge = await wait_for_goal_page(page)
    await page.go_back()
    await click_button(page, "Merge")
    assert await wait_for_goal_page(page) == merge

    await page.get_by_role("link", name="Roll back", exact=True).click()
    assert repo.git("show", "main:bills.py") == FIXED.strip()
    await click_button(page, "Roll back")
    undo = cli("wait", await wait_for_goal_page(page), "--json").expect(0).goal
    assert repo.git("show", "main:bills.py") == BUGGY.strip()
    assert list_goals(cli, repo) == {first, goal, merge, undo}
    await page.goto(page.url.replace(undo, goal))
    await expect(page.locator("#head .actions")).not_to_contain_text("Merge")
    await expect(page.locator("#head .actions")).not_to_contain_text("Roll back")
    assert page.faults == []


async def test_a_goal_opens_its_pull_request_with_the_token_of_ui(cli, repo, tmp_path, chromium):
    cli.run("true", check=QUICK_CHECK).expect(1)
    repo.commit(build_config(FIX, pr=True))
    repo.git("init", "--bare", bare := tmp_path / "acme/bills.git")
    repo.git("remote", "add", "origin", bare)
    repo.git("push", "origin", "main")

    with serve_github(bare) as github:
        page = await open_console(chromium, Cli(repo.path, **github.variables))
        await start(page, repo, "share the rest")
        goal = await wait_for_goal_page(page)
        cli("wait", goal).expect(0)

    (pull,) = github.pulls
    await expect(page.locator("#head .pill")).to_have_text("pull request")
    await expect(page.locator("#standing")).to_contain_text(pull["html_url"])
    assert TOKEN not in await page.content()


async def test_a_goal_that_left_no_change_is_retried_with_the_shell_of_ui(cli, repo, chromium):
    agent = f'[ "$READY" = yes ] || exit 1\n{FIX}'
    failed = cli.run(agent, "--env", "READY=no", check=QUICK_CHECK).expect(1).goal

    page = await open_console(chromium, cli, failed)
    await page.get_by_role("link", name="Retry", exact=True).click()
    await expect(page.locator("form.work")).to_contain_text("It left no change")
    await click_button(page, "Retry")
    await expect(page.get_by_role("alert")).to_contain_text("READY: this shell has no such")

    Cli(repo.path, READY="yes")("ui").expect(0)
    await click_button(page, "Retry")
    retried = cli("wait", await wait_for_goal_page(page), "--json").expect(0)
    assert retried.json["revises"]["goal"] == failed
    await page.go_back()
    await click_button(page, "Retry")
    assert await wait_for_goal_page(page) == retried.goal


async def test_each_person_pays_with_their_own_key_and_no_page_shows_one(cli, repo, chromium):
    seen, keys = [], {name: f"key-of-{name}-{uuid.uuid4().hex}" for name in ("owner", "member")}

    def handle_request(request):
        seen.append(request.headers["x-api-key"])
        request.reply(200, build_anthropic_reply(1, 1))

    cli.run("true", check=QUICK_CHECK).expect(1)
    repo.commit(build_config(f"{build_model_call()}\n{FIX}"))
    with serve_raw_http(handle_request) as provider:
        variables = {"ANTHROPIC_BASE_URL": provider.url}
        owner = Cli(repo.path, ANTHROPIC_API_KEY=keys["owner"], **variables)
        account, member = create_member(cli, repo, ANTHROPIC_API_KEY=keys["member"], **variables)
        pages = [await open_console(chromium, user_cli) for user_cli in (owner, member)]
        for page, name in zip(pages, keys, strict=True):
            await page.get_by_role("link", name="New goal").first.click()
            await expect(page.locator("form.work")).to_contain_text("ui: ANTHROPIC_API_KEY")
            assert "key-of-" not in await page.content()
            await page.get_by_label("Objective").fill(f"fix it, and forget {keys[name]}")
            await click_button(page, "Start")
            done = cli("wait", await wait_for_goal_page(page), "--json").expect(0)
            assert "key-of-" not in done.out + await page.content()

    owner("ui", "--no-keys").expect(0)
    await pages[0].goto(pages[0].url.partition("/goals/")[0] + "/new")
    await expect(pages[0].locator("form.work")).to_contain_text("None came with your sign-in")
    assert seen == list(keys.values())
    assert done.json["submitted_by"] == account
    assert repo.git("log", "-1", "--format=%an", done.json["branch"]) == account


async def test_a_member_gets_none_of_the_owners_keys_files_or_projects(
    isolated_stack, repo, chromium
):
    cli, other = isolated_stack, Repo.create(repo.path.with_name("other"), build_config(FIX))
    repo.commit({".gitignore": ".env\n", **build_config(FIX, copy=[".env"])})
    repo.write({".env": "PASSWORD=the-owners-own"})
    with_a_file = cli.run("true", check=QUICK_CHECK).expect(1).goal
    cli.run("true", "--repo", str(other.path), check="true").expect(1)
    (cli.home / "providers.env").write_text("ANTHROPIC_API_KEY=the-owners-own-key\n")
    _, member = create_member(cli, repo, **cli.variables)
    page = await open_console(chromium, member)

    await start(page, repo, "fix it")
    await expect(page.get_by_role("alert")).to_contain_text("copies .env from the owner's checkout")
    await expect(page.get_by_role("option")).to_have_count(1)
    await page.get_by_role("option").evaluate(
        f"o => o.value = '{derive_project_id(str(other.path))}'"
    )
    await click_button(page, "Start")
    await expect(page.get_by_role("alert")).to_contain_text("takes the role member or owner")
    await page.goto(page.url.replace("/new", f"/goals/{with_a_file}/retry"))
    await click_button(page, "Retry")
    await expect(page.get_by_role("alert")).to_contain_text("copies .env from the owner's checkout")

    repo.commit(build_config("exit 1"))
    await page.get_by_role("link", name="Board").click()
    await start(page, repo, "fix it")
    failed = cli("wait", await wait_for_goal_page(page), "--json").expect(1).json
    await page.get_by_role("link", name="Retry", exact=True).click()
    await click_button(page, "Retry")
    retried = cli("wait", await wait_for_goal_page(page), "--json").expect(1).json
    assert retried["revises"]["goal"] == failed["goal"]
    assert [goal["scope"]["resources"]["providers"] for goal in (failed, retried)] == [[], []]


async def test_without_a_checkout_a_retry_works_and_the_rest_name_a_command(board_server, chromium):
    failed = await large_boards.create_failed_goal(board_server)
    page = await visit(chromium, await board_server.owner.create_console_link("new"))
    await expect(page.locator(".command")).to_contain_text("purrallel run")
    await page.goto(page.url.replace("/new", f"/goals/{failed}/merge"))
    await expect(page.locator(".command")).to_have_text(f"purrallel merge {failed}")

    await page.goto(page.url.replace("/merge", "/retry"))
    await click_button(page, "Retry")

    assert await wait_for_goal_page(page) == (await board_server.owner.goal(failed)).revised_as
