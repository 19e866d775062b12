"""A node's settings, each read from a variable named `PURRALLEL_LINK_<NAME>`."""

import ssl
from pathlib import Path
from typing import Annotated
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, field_validator
from pydantic_settings import SettingsConfigDict

from purrallel.host import tls
from purrallel.host.settings import BoardUrls, DatabaseUrl, EnvSettings
from purrallel.host.tls import is_loopback
from purrallel.models.errors import BadInput
from purrallel.support.units import parse_duration

PREFIX = "PURRALLEL_LINK_"


class LinkSettings(EnvSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX)

    database: DatabaseUrl
    board: BoardUrls
    secret: Annotated[str, Field(pattern=r"^[!-~]+$", repr=False)]
    listen: str = "127.0.0.1:7878"
    tls_cert: Path | None = None
    tls_key: Path | None = None
    retention: Annotated[float, Field(ge=60, le=1e9), BeforeValidator(parse_duration)] = (
        7 * 24 * 3600
    )
    rate: Annotated[int, Field(ge=1)] = 1000
    """Requests a second, of one account on one node."""
    connections: Annotated[int, Field(ge=1)] = 4096
    account_connections: Annotated[int, Field(ge=1)] = 256

    @field_validator("listen")
    @classmethod
    def _validate_address(cls, listen: str) -> str:
        parts = urlsplit(f"//{listen}")
        if not parts.hostname or parts.port is None:
            raise ValueError("write it as HOST:PORT")
        return listen

    @property
    def address(self) -> tuple[str, int]:
        parts = urlsplit(f"//{self.listen}")
        return parts.hostname or "", parts.port or 0

    def create_tls_context(self) -> ssl.SSLContext | None:
        files = f"{PREFIX}TLS_CERT and {PREFIX}TLS_KEY"
        if self.tls_cert is None:
            if self.tls_key or not is_loopback(self.address[0]):
                raise BadInput(f"Set {files}: without TLS, Purrlink listens only on loopback.")
            return None
        return tls.create_server_context(self.tls_cert, self.tls_key, PREFIX)
