"""TLS for the board and Purrlink: whose certificates are trusted, and where none is needed."""

import functools
import ipaddress
import os
import ssl
from pathlib import Path

from purrallel.models.errors import BadInput

CA_CERT_VARIABLE = "PURRALLEL_CA_CERT"


def get_client_context() -> ssl.SSLContext:
    """Return a client's TLS context, which trusts the system's CAs and the cluster's own."""
    return _create_context(os.environ.get(CA_CERT_VARIABLE), os.environ.get("SSL_CERT_FILE"))


@functools.cache
def _create_context(ca_file: str | None, _system: str | None) -> ssl.SSLContext:
    context = ssl.create_default_context()
    try:
        if ca_file:
            context.load_verify_locations(ca_file)
    except OSError as error:
        raise BadInput(
            f"{CA_CERT_VARIABLE} cannot be used ({error}). Name a PEM certificate."
        ) from None
    return context


def create_server_context(
    certificate: Path | None, key: Path | None, prefix: str
) -> ssl.SSLContext:
    """Return a server's TLS context. `prefix` starts the variables' names, for the error."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate or "", key, password="")
    except OSError as error:
        raise BadInput(
            f"{prefix}TLS_CERT and {prefix}TLS_KEY cannot be used ({error}). "
            "Name a PEM certificate and its key."
        ) from None
    return context


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
