"""A team's tasks, and its Chief's plan."""

from playwright.async_api import expect

from purrallel import commands
from purrallel.models.money import Spend, Traffic
from purrallel.models.results.evidence import WrittenTests
from purrallel.models.states import Role, Step
from purrallel.models.tokens import hash_token
from tests.support import samples
from tests.support.cases import teams
from tests.support.programs.browser import visit

TASKS = [{"id": "a", "objective": "First."}, {"id": "b", "objective": "<b>Next", "needs": ["a"]}]


async def create_planned_goal(board_server):
    goal = await board_server.create_queued_goal(
        chief={"agent_cmd": "./chief", "approve_plans": True}
    )
    grant = await board_server.assign(goal, token=hash_token(goal))
    chief = await board_server.connect_with_token(goal)
    await chief.execute(commands.ProposePlan(goal=goal, tasks=TASKS))
    await board_server.proposer.execute(commands.EndPlanning(grant=grant))
    return goal


async def test_a_plan_is_read_and_approved(board_server, chromium):
    await create_planned_goal(board_server)
    page = await visit(chromium, await board_server.owner.create_console_link())

    await page.get_by_role("link", name="Read the plan").click()
    second = page.locator("#tasks tr").last.locator("td")
    await expect(second).to_have_text(["b <b>Next", "a", "waiting"])
    await page.get_by_role("button", name="Approve the plan").click()

    await expect(page.locator("#head .pill")).to_have_text("running")
    assert list((await board_server.owner.get_stats()).by_agent) == ["./chief"]


async def test_a_testers_tests_are_read_and_approved(board_server, chromium):
    goal = await board_server.create_queued_goal(approve_tests=True)
    patch = b"diff --git a/test_a.py b/test_a.py\n"
    patch += b"--- /dev/null\n+++ b/test_a.py\n@@ -0,0 +1 @@\n+assert a\n"
    artifacts = board_server.owner.artifacts((await board_server.owner.goal(goal)).project)
    work = samples.make_snapshot().model_copy(update={"diff": await artifacts.put(patch)})
    grant = await board_server.assign(goal)
    await board_server.proposer.execute(commands.SubmitCandidate(grant=grant, work=work))
    fields = {"written": WrittenTests(files=["test_a.py"], failing=["test_a.py"])}
    fields["results"] = await artifacts.put(b"[]")
    evidence = samples.make_evidence(work.commit).model_copy(update=fields)
    grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    await board_server.validator.execute(commands.RecordEvidence(grant=grant, evidence=evidence))
    page = await visit(chromium, await board_server.owner.create_console_link())

    await page.get_by_role("link", name="Review", exact=True).click()
    await expect(page.locator("#summary")).to_contain_text("No code is written yet")
    await expect(page.locator("#diff")).to_contain_text("assert a")
    await page.get_by_role("button", name="Approve").click()

    await expect(page.locator("#head .pill")).to_have_text("accepted")
    assert (await board_server.owner.goal(goal)).tests.files == ("test_a.py",)


async def test_the_audit_log_says_who_approved_a_plan_and_who_refused_one(board_server, chromium):
    for name, approve in (("ann", True), ("bob", False)):
        plan = (
            await board_server.owner.goal(goal := await create_planned_goal(board_server))
        ).plan_to_approve
        person = await board_server.client(Role.OWNER, name)
        decision = commands.DecidePlan(goal=goal, plan=plan, approve=approve, reason="<b>As said")
        await person.execute(decision)
    page = await visit(chromium, await board_server.owner.create_console_link("audit"))

    for name, did in (("ann", "The plan was approved"), ("bob", "The plan was refused")):
        await page.get_by_label("Person").select_option(name)
        await page.get_by_role("button", name="Filter").click()
        await expect(page.locator(".events summary strong")).to_have_text([did])
    await page.locator(".events summary").click()
    await expect(page.locator("dd.prose")).to_have_text("<b>As said")

    await page.goto(f"{board_server.url}/console/audit?by=nobody")
    await expect(page.locator(".empty")).to_contain_text("This account has given no command")


async def test_a_running_task_says_so_and_leads_to_its_attempt(board_server, chromium):
    goal = await board_server.create_queued_goal(tasks=TASKS)
    first = (await board_server.owner.goal(goal)).tasks[0].id
    lease = commands.TakeLease(goal=goal, step=Step.BASELINE, task=first)
    grant = (await board_server.validator.execute(lease)).grant
    await board_server.validator.execute(
        commands.RecordBaseline(grant=grant, baseline=samples.BASELINE)
    )
    page = await visit(chromium, await board_server.owner.create_console_link(f"goals/{goal}"))
    await expect(page.locator("#tasks .pill")).to_have_text(["queued", "waiting"])

    await board_server.assign(goal)

    await expect(page.locator("#tasks .pill")).to_have_text(["running", "waiting"])
    await page.locator("#tasks").get_by_role("link", name="Attempt 1").click()
    await expect(page).to_have_url(f"{board_server.url}/console/attempts/{goal}.1")


async def test_a_teams_delivery_counts_for_the_agent_that_did_the_work(isolated_stack, chromium):
    cli = isolated_stack  # The page lists fifty agents, and the shared stack has more.
    idle, failing, working = "true", "false", "touch a"
    task = teams.build_task("a", "Make a.")
    teams.submit(cli, "test -e a", [task | {"agent": working}], agent_cmds=[idle, working]).expect(
        0
    )
    slowly = f"sleep 5; {working}"
    teams.submit(cli, "test -e a", [task], agent_cmds=[failing, slowly]).expect(0)

    page = await visit(chromium, cli("ui").expect(0).out.strip())
    await page.get_by_role("link", name="Stats").click()

    def locate_counts(agent):
        row = page.locator("#agents tr").filter(has=page.get_by_text(agent, exact=True))
        return row.locator("td:nth-child(2), td:nth-child(3)")

    await expect(locate_counts(working)).to_have_text(["1", "1"])
    await expect(locate_counts(failing)).to_have_text(["1", "0"])
    await expect(locate_counts(idle)).to_have_count(0)
    by_agent = cli("stats", "--json").expect(0).json["by_agent"]
    assert (idle in by_agent, by_agent[failing]["delivered"]) == (False, 0)


async def test_spending_is_shown_by_agent_with_a_reviewers_apart(board_server, chromium):
    def build_traffic(cents):
        return Traffic(spends={"anthropic": Spend(known=cents * 10_000)})

    goal, work = (
        await board_server.create_queued_goal(agent_cmds=("./author",), review_cmd="./judge"),
        samples.make_snapshot(),
    )
    grant = await board_server.assign(goal)
    await board_server.proposer.execute(
        commands.SubmitCandidate(grant=grant, work=work, traffic=build_traffic(125))
    )
    grant = await board_server.take_lease(goal, Step.VALIDATE, f"{goal}.1")
    evidence = samples.make_evidence(work.commit)
    await board_server.validator.execute(
        commands.RecordEvidence(grant=grant, evidence=evidence, traffic=build_traffic(40))
    )

    page = await visit(chromium, await board_server.owner.create_console_link("stats"))

    await expect(page.locator("#agents th").nth(3)).to_have_text("Spent")
    cells = page.locator("#agents td:first-child, #agents td:nth-child(4)")
    await expect(cells).to_have_text(["./author", "$1.25", "./judge", "$0.40"])
