"""Helpers for the console's browser tests."""

from tests.support.programs.browser import visit


async def open_console(chromium, cli, *arguments, **options):
    """Open the sign-in URL that `purrallel ui` prints, and return the page."""
    return await visit(chromium, cli("ui", *arguments).expect(0).out.strip(), **options)


async def click_button(page, name):
    await page.get_by_role("button", name=name, exact=True).click()


async def wait_for_goal_page(page):
    """Wait for the browser to arrive at a goal's page, and return the goal."""
    await page.wait_for_url("**/goals/*")
    return page.url.rpartition("/")[2]


async def drop_next_response(page, pattern):
    """Forward the next request that matches `pattern` to the board, and drop its response."""

    async def drop(route):
        await route.fetch(max_redirects=0, timeout=0)
        await route.abort()

    await page.route(pattern, drop, times=1)
