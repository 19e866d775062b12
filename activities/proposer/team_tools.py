"""The tools with which an agent talks to others, and shares what it has learned."""

import asyncio
import contextlib
import posixpath
from collections.abc import Collection
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from purrallel.activities.proposer.mailbox import MAX_MESSAGE_LENGTH, Mailbox
from purrallel.agents.prompts.quoting import UNTRUSTED, get_message_fields, get_record_fields
from purrallel.agents.run import AgentRun
from purrallel.client.worker import WorkerClient
from purrallel.commands import AskForHelp
from purrallel.gateway.tools import Tool
from purrallel.git.citations import list_cited_paths
from purrallel.knowledge import (
    MAX_CITED_FILES,
    MAX_QUERY_LENGTH,
    MAX_TEXT_LENGTH,
    BlobIds,
    Claim,
    Source,
)
from purrallel.models.errors import BadInput, PurrallelError
from purrallel.models.ids import get_goal_id
from purrallel.models.messages import MessageType
from purrallel.models.scope import Verb
from purrallel.sandbox.workspace.citations import MAX_CITED_BYTES, hash_files
from purrallel.support.model import Model
from purrallel.support.redaction import redact
from purrallel.support.text import to_one_line
from purrallel.support.units import format_size

_PAGE_SIZE = 10


def _define_text_field(max_length: int, description: str | None = None) -> object:
    return Field(min_length=1, max_length=max_length, description=description)


class SendMessage(Model):
    """Tell the other agents on this goal something that they need now, such as an interface."""

    text: Annotated[str, _define_text_field(MAX_MESSAGE_LENGTH)]
    to: Annotated[
        str, Field(max_length=200, description="An attempt or an account. Else all other agents.")
    ] = ""
    type: Literal["help", "contract", "decision", "evidence"] = "help"


class ReadMessages(Model):
    """Read the messages that you have not yet read with this tool, and see who else is at work."""

    wait: Annotated[int, Field(ge=0, le=50, description="Seconds to wait, if there is none.")] = 0


class RequestHelp(Model):
    """Ask a person a question. An answer comes as a message, and there may never be one."""

    question: Annotated[str, _define_text_field(2000)]


class RecordKnowledge(Model):
    """Record one fact for the agents after you. Do it after your last edit to its files."""

    text: Annotated[str, _define_text_field(MAX_TEXT_LENGTH, "It must make sense on its own.")]
    files: Annotated[
        tuple[Annotated[str, _define_text_field(1024)], ...],
        Field(max_length=MAX_CITED_FILES, description="It is stale once any of these has changed."),
    ] = ()
    scope: Annotated[
        Literal["goal", "project"],
        Field(description="`goal` for a note on progress, `project` for a fact that lasts."),
    ] = "project"


class SearchKnowledge(Model):
    """Search what people and agents have recorded about this project."""

    query: Annotated[
        str, Field(max_length=MAX_QUERY_LENGTH, description="Words. None: the latest.")
    ] = ""


@dataclass
class TeamTools:
    agent_core: WorkerClient
    """A connection with the attempt's own token."""
    run: AgentRun
    mailbox: Mailbox
    _read_position: int = 0

    @property
    def tools(self) -> dict[Verb, Tool]:
        return {
            Verb.SEND_MESSAGE: Tool(SendMessage, self._send),
            Verb.READ_MESSAGES: Tool(ReadMessages, self._read_messages),
            Verb.ASK_FOR_HELP: Tool(RequestHelp, self._request_help),
            Verb.RECORD_KNOWLEDGE: Tool(RecordKnowledge, self._record),
            Verb.SEARCH_KNOWLEDGE: Tool(SearchKnowledge, self._search),
        }

    async def _send(self, message: SendMessage) -> object:
        names = (
            [message.to]
            if message.to
            else [e.attempt for e in (await self.agent_core.get_team()).others]
        )
        if not names:
            raise BadInput("No other agent is at work. For later ones, use record_knowledge.")
        kind, text = MessageType(message.type), self._redact(message.text)
        return {"stored": {to: await self.mailbox.send(to, text, kind) for to in names}}

    async def _read_messages(self, request: ReadMessages) -> object:
        team = await self.agent_core.get_team()
        unread = await self.mailbox.read_after(self._read_position, request.wait)
        page = unread[:_PAGE_SIZE]
        self._read_position = page[-1].position if page else self._read_position
        return {
            "notice": UNTRUSTED,
            "messages": list(map(get_message_fields, page)),
            "more": len(unread) - len(page),
            "purrlink": "away, so messages may be waiting"
            if self.mailbox.is_disconnected
            else "connected",
            **team.model_dump(mode="json"),
        }

    async def _request_help(self, request: RequestHelp) -> object:
        question = self._redact(request.question)
        await self.agent_core.execute(
            AskForHelp(goal=get_goal_id(self.run.attempt), question=question)
        )
        answer = f'purrallel say {self.run.attempt} "…"'
        self.mailbox.log(f"asks for help: {to_one_line(question, 2000)} (answer: {answer})")
        with contextlib.suppress(PurrallelError):  # The goal shows it all the same.
            await self.mailbox.send(
                (await self.agent_core.get_team()).submitter, question, MessageType.HELP
            )
        return {"recorded": True, "next": "Go on as best you can, or wait with read_messages."}

    async def _record(self, note: RecordKnowledge) -> object:
        spec = self.run.env.terms
        here = posixpath.join(spec.checkout, spec.folder)
        paths = [posixpath.relpath(posixpath.join(here, e), spec.checkout) for e in note.files]
        files = await self._hash_files([path for path in paths if path.split("/")[0] != ".."])
        for given, path in zip(note.files, paths, strict=True):
            if path not in files:
                raise BadInput(
                    f"{to_one_line(given, 200)} is not an ordinary file of up to "
                    f"{format_size(MAX_CITED_BYTES)} "
                    "in your workspace. Nothing was recorded."
                )

        sources = tuple(Source(path=path, object=name) for path, name in files.items())
        claim = Claim(text=self._redact(note.text), revision=spec.base.commit, sources=sources)
        only_for = get_goal_id(self.run.attempt) if note.scope == "goal" else None
        record = await self.agent_core.knowledge.propose(spec.checkout, claim, only_for)
        return {"id": record.id, "state": record.state}

    async def _search(self, request: SearchKnowledge) -> object:
        matches = await self.agent_core.knowledge.search(request.query, limit=_PAGE_SIZE)
        files = await self._hash_files(list_cited_paths(matches))
        records = [get_record_fields(record, record.claim.changed(files)) for record in matches]
        return {"notice": UNTRUSTED, "records": records}

    def _redact(self, text: str) -> str:
        """Redact the values of --env and --copy, which are for this goal's sandboxes alone."""
        return redact(text, self.run.env.extras.private)

    async def _hash_files(self, paths: Collection[str]) -> BlobIds:
        citable = [path for path in paths if path.isprintable()]
        return await asyncio.to_thread(lambda: hash_files(self.run.workspace, citable))
