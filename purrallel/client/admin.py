"""The part of Core that administers an engagement: accounts, limits, policy and the audit log."""

from purrallel.client.base import BaseClient
from purrallel.client.connection import quote_segment
from purrallel.commands import ApplyRetention, IssueToken
from purrallel.models.money import Price
from purrallel.models.policy_decisions import Policy
from purrallel.models.results.authorisations import AuthorisationRecord
from purrallel.models.tokens import generate_token, hash_token
from purrallel.models.views import AccountView, AuditEvent, Limit, SigningKey, SweepResult


class AdminClient(BaseClient):
    async def accounts(self) -> list[AccountView]:
        return await self._board.get(list[AccountView], "/v1/accounts")

    async def issue_token(self, account: str, lifetime: float) -> str:
        """Return a new token for an account. It is stored nowhere, and cannot be shown again."""
        token = generate_token()
        command = IssueToken(account=account, fingerprint=hash_token(token), lifetime=lifetime)
        await self.execute(command)
        return token

    async def signers(self) -> list[SigningKey]:
        """Return the board's public key, and the keys that its workers have registered."""
        return await self._board.get(list[SigningKey], "/v1/signers")

    async def limits(self) -> list[Limit]:
        return await self._board.get(list[Limit], "/v1/limits")

    async def prices(self) -> dict[str, Price]:
        """Return the prices that were set with `purrallel price`, by model."""
        return await self._board.get(dict[str, Price], "/v1/prices")

    async def policy(self, project: str) -> Policy:
        return await self._board.get(Policy, f"/v1/policies/{quote_segment(project)}")

    async def list_authorisations(self, name: str | None = None) -> list[AuthorisationRecord]:
        return await self._board.get(
            list[AuthorisationRecord], "/v1/authorisations", name=name or None
        )

    async def audit(self, *, after: int = 0, goal: str | None = None) -> list[AuditEvent]:
        """Return the next page of the engagement's audit log, or of one goal's events in it."""
        return await self._board.get(list[AuditEvent], "/v1/audit", after=after, goal=goal or None)

    async def get_audit_head(self) -> bytes:
        """Return the envelope in which the board has signed the audit log's latest event."""
        return (await self._board.send("GET", "/v1/audit/head")).content

    async def apply_retention(self, period: float) -> SweepResult:
        """Delete the logs and artifacts of the goals that ended over `period` seconds ago."""
        await self.execute(ApplyRetention(period=period))
        return await self._board.call(SweepResult, "POST", "/v1/sweep", json={})
