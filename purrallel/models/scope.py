"""What an attempt may do, as one record. The user is shown it, and the harness obeys it."""

from enum import StrEnum

from purrallel.models.agents import Provider
from purrallel.models.goals.spec import Caps
from purrallel.models.money import Micros
from purrallel.support.model import Model


class Verb(StrEnum):
    EDIT = "edit"
    RUN = "run"
    CALL_MODELS = "call_models"
    SEARCH_WEB = "search_web"
    READ_TASK = "read_task"
    GIVE_UP = "give_up"
    SEND_MESSAGE = "send_message"
    READ_MESSAGES = "read_messages"
    ASK_FOR_HELP = "ask_for_help"
    RECORD_KNOWLEDGE = "record_knowledge"
    SEARCH_KNOWLEDGE = "search_knowledge"
    CREATE_ARTIFACT = "create_artifact"
    SUBMIT_FINDING = "submit_finding"


class Resources(Model):
    checkout: str
    """The repository of which the attempt gets a private copy."""
    providers: tuple[Provider, ...]
    hosts: tuple[str, ...]
    tools: tuple[str, ...] = ()
    """The names of the project's own tools that the attempt may call."""
    authorisation: str | None = None
    """For an investigation, the record that says which requests it may send, and where."""


class Environment(Model):
    image: str | None
    """The container image, or None for bubblewrap with the submitter's toolchain."""
    credential_inside: bool


class Volume(Model):
    budget: Micros | None
    attempts: int
    caps: Caps


class Scope(Model):
    resources: Resources
    verbs: tuple[Verb, ...]
    environment: Environment
    volume: Volume
    duration: float
    """The time limit of each try, in seconds."""
    externality: str
    """What can leave the machine."""
    reversibility: str
