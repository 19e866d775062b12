"""The settings, each read from a variable named `PURRALLEL_<NAME>`."""

from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
from pydantic import AfterValidator, ByteSize, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from purrallel.models.errors import BadInput

ResolvedPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
BoardUrls = Annotated[str, Field(pattern=r"^(https?://[\w.\[\]:-]+(/[^\s,]*)?(, ?|$))+$")]
DatabaseUrl = Annotated[str, Field(pattern=r"^postgres(ql)?://[^/]*/[\w-]+(\?.*)?$", repr=False)]
ListenAddress = Annotated[str, Field(pattern=r"^[\w.\[\]:-]+:\d{1,5}$")]


def _resolve_program(name: str) -> str:
    """Make a path absolute, since the stack has another cwd. Leave a bare name unchanged."""
    return str(Path(name).expanduser().absolute()) if "/" in name else name


class EnvSettings(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True)

    @classmethod
    def read(cls, **overrides: Any) -> Self:
        """Read the variables, or raise `BadInput`. It quotes no value, as some are secrets."""
        try:
            return cls(**overrides)
        except ValidationError as error:
            detail = error.errors()[0]
            name = f"{cls.model_config['env_prefix']}{str(detail['loc'][0]).upper()}"
            if detail["type"] == "missing":
                raise BadInput(f"{name} is not set. This service needs it.") from None
            raise BadInput(f"{name} cannot be used: {detail['msg']}. Change or unset it.") from None


class Settings(EnvSettings):
    model_config = SettingsConfigDict(env_prefix="PURRALLEL_")

    home: ResolvedPath = Field(default_factory=lambda: platformdirs.user_data_path("purrallel"))
    cache: ResolvedPath = Field(default_factory=lambda: platformdirs.user_cache_path("purrallel"))
    max_cache_size: ByteSize = ByteSize(10 * 1024**3)
    bwrap: ResolvedPath | None = None
    oci_engine: Annotated[str, AfterValidator(_resolve_program)] | None = None
    oci_runtime: Annotated[str, AfterValidator(_resolve_program)] | None = None
    url: BoardUrls | None = None
    token: Annotated[str, Field(pattern=r"^[!-~]+$")] | None = None
    console_url: Annotated[str, Field(pattern=r"^https?://[A-Za-z0-9.:-]+/?$")] | None = None
    isolate_temporal: bool = True
    refresh_prices: bool = False
    lease_seconds: Annotated[float, Field(ge=2, le=3600)] = 20
