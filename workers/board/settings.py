"""The board's settings: an embedded stack's own, or else `PURRALLEL_BOARD_<NAME>`."""

from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import Field
from pydantic_settings import SettingsConfigDict

from purrallel.domain.store.artifacts.blobs import Blobs, DirectoryBlobs
from purrallel.host.home import ROLES, Home
from purrallel.host.settings import DatabaseUrl, EnvSettings, ListenAddress
from purrallel.models.errors import BadInput
from purrallel.models.ids import EngagementId
from purrallel.models.states import Role
from purrallel.workers.stack import postgres

ENGAGEMENT = EngagementId("local")
PREFIX = "PURRALLEL_BOARD_"

Secret = Annotated[str, Field(min_length=32, pattern=r"^[!-~]+$", repr=False)]


class BoardSettings(EnvSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX)

    database: DatabaseUrl
    store: Annotated[str, Field(pattern=r"^(s3://\w|/)")]
    secret: Secret
    """Encrypts goals' keys. The key that signs the audit log is derived from it too."""
    owner_token: Secret
    proposer_token: Secret
    validator_token: Secret
    promoter_token: Secret
    link_secret: Secret
    link_urls: Annotated[str, Field(pattern=r"^wss?://")]
    listen: ListenAddress = "127.0.0.1:7877"
    tls_cert: Path | None = None
    tls_key: Path | None = None
    temporal_ui: Annotated[str, Field(pattern=r"^https?://")] | None = None

    @classmethod
    def from_home(cls, home: Home) -> BoardSettings:
        state = home.require_state()
        return cls.model_construct(
            database=f"{postgres.get_url(home)}/furrboard",
            store=str(home.root),
            secret=home.get_secret_path("board").read_text().strip(),
            owner_token=home.read_token(Role.OWNER),
            proposer_token=home.read_token(Role.PROPOSER),
            validator_token=home.read_token(Role.VALIDATOR),
            promoter_token=home.read_token(Role.PROMOTER),
            link_secret=home.get_secret_path("link").read_text().strip(),
            link_urls=state.get_url("link"),
            listen=state.get_address("board"),
        )

    @property
    def tokens(self) -> dict[Role, str]:
        tokens = {role: getattr(self, f"{role}_token") for role in ROLES}
        if len({self.secret, self.link_secret, *tokens.values()}) < len(tokens) + 2:
            raise BadInput(f"Two of the {PREFIX}… secrets are the same. Give each its own.")
        return tokens

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return urlsplit(f"//{host}").hostname or "", int(port)

    def open_blobs(self, home: Home) -> Blobs:
        if not self.store.startswith("s3:"):
            return DirectoryBlobs(Path(self.store))
        from purrallel.domain.store.artifacts.bucket import (
            Bucket,  # An embedded stack never needs this.
        )

        return Bucket(self.store, home.root / "cache")
