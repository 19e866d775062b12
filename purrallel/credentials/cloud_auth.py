"""Signing in to Amazon Bedrock and Google's Vertex AI, through each vendor's own library."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import httpx2

from purrallel.host.network import NetworkConfig
from purrallel.models.errors import Unavailable
from purrallel.models.keys import Cloud
from purrallel.support.text import to_one_line

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
# Other types name files or programs, which a worker must not open for a submitter.
_SELF_CONTAINED_TYPES = ("service_account", "authorized_user")
_LIBRARIES = {"bedrock": "botocore", "vertex": "google-auth"}


class CloudAuthError(Unavailable):
    """A cloud's SDK is missing, or authentication failed. The message has no final period."""


@contextmanager
def require_sdk(cloud: str) -> Iterator[None]:
    """Turn an `ImportError` from the optional SDK of `cloud` into `CloudAuthError`."""
    try:
        yield
    except ImportError:
        raise CloudAuthError(
            f"{cloud.title()} needs {_LIBRARIES[cloud]}, which is not installed. "
            f"Install Purrallel again with its extra: 'purrallel[{cloud}]'"
        ) from None


def load_aws_account(region: str, *, has_api_key: bool) -> Cloud:
    """Find this shell's region and, unless it has a Bedrock API key, its AWS credentials."""
    with require_sdk("bedrock"):
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session

    try:
        session = Session()
        region = region or session.get_config_variable("region") or "us-east-1"
        credentials = None if has_api_key else session.get_credentials()
        frozen = credentials.get_frozen_credentials() if credentials else None
    except (BotoCoreError, ClientError, RuntimeError) as error:
        raise CloudAuthError(
            f"AWS gave no credentials ({_format_error(error)}). Sign in again"
        ) from None
    if not (frozen or has_api_key):
        raise CloudAuthError(
            "it has no AWS credentials. Set AWS_PROFILE or AWS_BEARER_TOKEN_BEDROCK"
        )
    names = ("access_key", "secret_key", "token") if frozen else ()
    credential = {name: value for name in names if (value := getattr(frozen, name))}
    return Cloud(name="bedrock", region=region, credential=credential)


def resolve_bedrock_url(region: str) -> str:
    """Return the URL that the AWS SDK would call, with its endpoint and FIPS settings applied."""
    with require_sdk("bedrock"):
        from botocore import UNSIGNED
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

    try:
        config = Config(signature_version=UNSIGNED, defaults_mode="standard")
        return str(
            Session().create_client("bedrock-runtime", region, config=config).meta.endpoint_url
        )
    except (BotoCoreError, ValueError) as error:
        raise CloudAuthError(
            f"AWS's settings give no Bedrock URL ({_format_error(error)})"
        ) from None


def sign_aws_request(cloud: Cloud, url: str, body: bytes) -> dict[str, str]:
    """Return the headers that sign a POST to Bedrock."""
    with require_sdk("bedrock"):
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

    request = AWSRequest("POST", url, data=body)
    keys = Credentials(*map(cloud.credential.get, ("access_key", "secret_key", "token")))
    SigV4Auth(keys, "bedrock", cloud.region).add_auth(request)
    return {name.lower(): value for name, value in request.headers.items()}


def load_google_account(region: str, network: NetworkConfig) -> tuple[Cloud, str | None]:
    """Find this shell's Application Default Credentials, and their project."""
    with require_sdk("vertex"):
        import google.auth
        from google.auth.exceptions import GoogleAuthError

    try:
        credentials: Any
        credentials, project = google.auth.default(_SCOPES)
        source = Path((credentials.get_cred_info() or {}).get("credential_source", ""))
        saved = json.loads(source.read_bytes()) if source.is_file() else {}
    except (GoogleAuthError, OSError, ValueError) as error:
        raise _build_google_error(error) from None
    if saved.get("type") in _SELF_CONTAINED_TYPES:
        credential = {name: value for name, value in saved.items() if isinstance(value, str)}
    else:
        credential = {"token": _refresh_token(credentials, network)}
    return Cloud(name="vertex", region=region, credential=credential), project


class GoogleTokenProvider:
    """Gets access tokens for one account, each when the last one is about to expire."""

    def __init__(self, cloud: Cloud, network: NetworkConfig) -> None:
        self._credential, self._network = cloud.credential, network
        self._account: Any = None

    def get_token(self) -> str:
        """It may block, and raises `NotSignedIn`, or httpx2's error if Google cannot be reached."""
        if self._credential.get("type") not in _SELF_CONTAINED_TYPES:
            return self._credential.get("token", "")
        self._account = self._account or self._load()
        return _refresh_token(self._account, self._network)

    def _load(self) -> Any:
        with require_sdk("vertex"):
            from google.oauth2 import credentials, service_account

        loaders: dict[str, Any] = {
            "service_account": service_account.Credentials.from_service_account_info,
            "authorized_user": credentials.Credentials.from_authorized_user_info,
        }
        try:
            return loaders[self._credential["type"]](self._credential, scopes=_SCOPES)
        except ValueError as error:
            raise _build_google_error(error) from None


def _refresh_token(account: Any, network: NetworkConfig) -> str:
    from google.auth.exceptions import GoogleAuthError

    def send(
        url: str,
        method: str = "GET",
        body: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        **_options: object,
    ) -> SimpleNamespace:
        # The machine's own metadata service is never behind a proxy.
        route = NetworkConfig() if "Metadata-Flavor" in map(str.title, headers or ()) else network
        options = route.get_client_options(url)
        reply = httpx2.request(method, url, content=body, headers=headers, timeout=20, **options)
        return SimpleNamespace(status=reply.status_code, headers=reply.headers, data=reply.content)

    try:
        if not account.valid:
            account.refresh(send)
    except GoogleAuthError as error:
        raise _build_google_error(error) from None
    return str(account.token)


def _build_google_error(error: Exception) -> CloudAuthError:
    return CloudAuthError(
        f"Google gave no token ({_format_error(error)}). "
        f"Run `gcloud auth application-default login`, "
        "or set GOOGLE_APPLICATION_CREDENTIALS"
    )


def _format_error(error: Exception) -> str:
    return to_one_line(str(error.args[0] if error.args else error), 200).rstrip(".")
