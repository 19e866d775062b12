"""Reading the file in which a target's owner authorises an investigation."""

from pathlib import Path

from purrallel.commands import RecordAuthorisation
from purrallel.models.goals.goal_file import read_fields
from purrallel.models.results.authorisations import Authorisation
from purrallel.models.validation_errors import validate_input
from purrallel.support.text import Notify


def read_authorisation(path: Path, notify: Notify) -> Authorisation:
    def format_key(key: str) -> str:
        inner = key.partition(".")[2]
        return f"{path}: {inner}" if inner else str(path)

    fields = {"authorisation": read_fields(path, notify)}
    return validate_input(RecordAuthorisation, fields, format_key).authorisation
