"""The embedded Purrlink: the settings that the stack decides. The user sets all the others."""

from purrallel.client.stack.listeners import ServiceUrl
from purrallel.host.home import Home
from purrallel.transport.purrlink.settings import LinkSettings
from purrallel.workers.stack import postgres


def build_settings(home: Home) -> LinkSettings:
    board = ServiceUrl.from_home(home, "board")
    read = LinkSettings.read(
        database=f"{postgres.get_url(home)}/purrlink",
        board=board,
        secret=home.get_secret_path("link").read_text().strip(),
        listen=home.require_state().get_address("link"),
        tls_cert=None,
        tls_key=None,
    )
    return read.model_copy(update={"board": board})  # Validation made a plain string of it.
