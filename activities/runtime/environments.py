"""Setting the harness up for a goal, with the board's artifact store behind it."""

from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.client.stores import create_run_store, create_store
from purrallel.client.worker import WorkerClient
from purrallel.host.network import NetworkConfig
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.ids import GoalId, derive_project_id
from purrallel.models.keys import Extras, Keyring
from purrallel.models.states import Role
from purrallel.sandbox.environment import GoalEnvironment
from purrallel.sandbox.spec import RunControl
from purrallel.sandbox.workspace.scratch import Scratch


async def open_environment(
    lease: HeldLease, spec: ResolvedSpec, scratch: Scratch
) -> GoalEnvironment:
    """The environment has only the visible part of `spec`. Its sandboxes end with `lease`."""
    core, goal, role = lease.core, lease.grant.goal, lease.grant.step.role
    control = RunControl(lease.stop, lease.output.write, scratch.lock, running=lease.running)
    keyring = await core.keys(goal) if spec.keyring else Keyring()
    store = create_store(core, derive_project_id(spec.checkout))
    runs = create_run_store(core, goal) if role is Role.VALIDATOR else None
    return GoalEnvironment(
        spec.visible,
        role,
        lease.host,
        scratch.directory,
        store,
        control,
        keyring.extras,
        goal,
        runs,
        network=get_network(spec, keyring),
    )


def get_network(spec: ResolvedSpec, keyring: Keyring) -> NetworkConfig:
    """The submitter's network, whatever the stack was started with. A cluster has its own."""
    if spec.cluster:
        return NetworkConfig.from_environment()
    return NetworkConfig(proxies=keyring.proxies, authorities=spec.shell.authorities)


async def get_extras(core: WorkerClient, goal: GoalId, spec: ResolvedSpec) -> Extras:
    """The values of the goal's --env and --copy."""
    return (await core.keys(goal)).extras if spec.env or spec.copies else Extras()
