"""A worker's connections to the board: one for each of its roles."""

from collections.abc import Collection
from contextlib import AsyncExitStack

from purrallel.client.stack.listeners import ServiceUrl
from purrallel.client.worker import WorkerClient
from purrallel.commands import WORKERS
from purrallel.domain.ferpa.principals import ALL_PROJECTS
from purrallel.host.home import Home
from purrallel.host.settings import Settings
from purrallel.models.errors import BadInput
from purrallel.models.states import Role


async def sign_in(
    home: Home, roles: Collection[Role], stack: AsyncExitStack
) -> dict[Role, WorkerClient]:
    """With `PURRALLEL_URL`, in the role of `PURRALLEL_TOKEN`. Otherwise as the embedded stack's."""
    settings = Settings.read()
    if settings.url is None:
        url = ServiceUrl.from_home(home, "board")
        cores = {
            role: WorkerClient(url, home.read_token(role)) for role in roles or sorted(WORKERS)
        }
        return {role: await stack.enter_async_context(core) for role, core in cores.items()}

    if settings.token is None:
        raise BadInput("PURRALLEL_URL is set, so PURRALLEL_TOKEN must be too.")
    core = await stack.enter_async_context(WorkerClient(settings.url, settings.token))
    holder = await core.holder()
    role = holder.roles.get(ALL_PROJECTS)
    if role is None or role not in WORKERS or set(roles) - {role}:
        expected = " and ".join(roles) or "a worker"
        raise BadInput(
            f"PURRALLEL_TOKEN is that of {holder.account}, which cannot act as {expected}. "
            "A worker has one role, in every project: `purrallel access grant ACCOUNT ROLE`."
        )
    return {role: core}
