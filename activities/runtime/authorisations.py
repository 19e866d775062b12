"""Making a gateway obey the authorisations that Furrboard holds for investigations."""

from collections.abc import Sequence

from purrallel.activities.runtime.held_lease import HeldLease
from purrallel.client.worker import WorkerClient
from purrallel.commands import AdmitRequest
from purrallel.gateway.hosts import Proxy
from purrallel.gateway.incidents import Incidents
from purrallel.gateway.targets import AuthorisationEndedError, Request, Targets
from purrallel.host.network import NetworkConfig
from purrallel.models.errors import BadInput, Code, Refused
from purrallel.models.goals.resolved_spec import ResolvedSpec
from purrallel.models.hosts import HostRule
from purrallel.models.results.authorisations import Authorisation
from purrallel.models.results.investigations import Investigation


async def get_authorisation(core: WorkerClient, spec: ResolvedSpec) -> Authorisation | None:
    investigation = spec.investigation
    return (
        (await core.list_authorisations(investigation.authorisation))[0].authorisation
        if investigation
        else None
    )


async def create_proxy(
    spec: ResolvedSpec,
    lease: HeldLease,
    hosts: Sequence[HostRule],
    incidents: Incidents,
    network: NetworkConfig,
) -> Proxy:
    if spec.investigation:
        targets = await create_targets(spec.investigation, lease, incidents)
        return Proxy(hosts, incidents, targets=targets)

    # Other goals must keep off those targets, also after an authorisation was revoked.
    recorded = await lease.core.list_authorisations() if hosts else []
    running = (
        record.authorisation for record in recorded if record.now < record.authorisation.ends
    )
    reserved = {
        address: authorisation.name
        for authorisation in running
        for address in authorisation.addresses
    }
    return Proxy(hosts, incidents, reserved=reserved, network=network)


async def create_targets(
    investigation: Investigation, lease: HeldLease, incidents: Incidents
) -> Targets:
    """Create the proxy for an investigation's targets. If its authorisation has ended, so does the
    goal."""

    async def confirm() -> Authorisation:
        (recorded,) = await lease.core.list_authorisations(investigation.authorisation)
        if recorded.inactive_reason:
            raise AuthorisationEndedError(recorded.inactive_reason)
        return recorded.authorisation

    async def admit(request: Request) -> bool:
        command = AdmitRequest(
            grant=lease.grant,
            method=request.method,
            target=str(request.address),
            path=request.path,
        )
        try:
            await lease.core.execute(command)
        except Refused as refusal:
            if refusal.code == Code.TOO_FAST:
                return False
            await confirm()
            raise
        return True

    try:
        return Targets(await confirm(), admit, confirm, incidents)
    except AuthorisationEndedError as error:
        raise BadInput(str(error)) from None
