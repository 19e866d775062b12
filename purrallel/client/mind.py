"""The client of Purrmind, the store of knowledge. Get one from `Core.knowledge`."""

import asyncio
import uuid
from collections.abc import Sequence
from pathlib import Path

from purrallel.client.connection import Connection, quote_segment
from purrallel.client.goals import GoalClient
from purrallel.client.submission.clusters import get_project_path
from purrallel.commands import DecideRecord, WriteRecord
from purrallel.git.checkout import Checkout
from purrallel.git.citations import build_claim
from purrallel.knowledge import MAX_QUERY_LENGTH, Claim, History, Pack, Record, RecordState
from purrallel.models.errors import BadInput
from purrallel.models.ids import GoalId, ProjectId, generate_goal_id, get_goal_id
from purrallel.support.text import Notify, ignore_notice, to_one_line


class Mind:
    def __init__(self, core: GoalClient, board: Connection) -> None:
        self._core, self._board = core, board

    async def add(
        self,
        text: str,
        *,
        repo: Path = Path(),
        files: Sequence[str] = (),
        references: Sequence[str] = (),
        only_for: str | None = None,
        notify: Notify = ignore_notice,
    ) -> Record:
        """Propose a claim about the repository's `HEAD`. `files` are relative to `repo`."""
        checkout = await asyncio.to_thread(Checkout.discover, repo)
        claim = await asyncio.to_thread(build_claim, checkout, text, files, references, notify)
        return await self.propose(get_project_path(checkout), claim, only_for)

    async def propose(self, checkout: str, claim: Claim, only_for: str | None = None) -> Record:
        """Like `add`, for a caller that has already read the files and made the claim."""
        name = generate_goal_id(claim.text, uuid.uuid4().hex)
        scope = None if only_for is None else GoalId(only_for)
        command = WriteRecord(checkout=checkout, record=name, claim=claim, only_for=scope)
        await self._core.execute(command)
        return (await self.history(name)).versions[0]

    async def edit(
        self,
        record: str,
        text: str | None = None,
        *,
        repo: Path = Path(),
        files: Sequence[str] | None = None,
        references: Sequence[str] | None = None,
        notify: Notify = ignore_notice,
    ) -> Record:
        """Propose a new version, about today's `HEAD`. What is not given is kept."""
        history = await self.history(record)
        old, checkout = history.latest, await asyncio.to_thread(Checkout.discover, repo)
        if get_project_path(checkout) != history.repo:
            raise BadInput(f"{old.id} is about {history.repo}. Go there, or name it with --repo.")
        claim = await asyncio.to_thread(
            build_claim,
            checkout,
            old.claim.text if text is None else text,
            [f"{checkout.root}/{e.path}" for e in old.claim.sources] if files is None else files,
            old.claim.references if references is None else references,
            notify,
        )
        command = WriteRecord(
            checkout=history.repo,
            record=old.id,
            version=old.version + 1,
            claim=claim,
            only_for=old.only_for,
        )
        await self._core.execute(command)
        return (await self.history(record)).versions[old.version]

    async def decide(
        self, record: str, state: RecordState, reason: str = "", *, version: int | None = None
    ) -> Record:
        """Verify, dispute or retire a record. With `version`, only if that is still its latest."""
        latest = (await self.history(record)).latest
        version = latest.version if version is None else version
        command = DecideRecord(
            project=latest.project, record=latest.id, version=version, state=state, reason=reason
        )
        await self._core.execute(command)
        return (await self.history(record)).versions[version - 1]

    async def history(self, record: str) -> History:
        return await self._board.get(History, f"/v1/knowledge/{quote_segment(record)}")

    async def search(
        self,
        words: str = "",
        *,
        project: ProjectId | None = None,
        retired: bool = False,
        limit: int = 50,
    ) -> list[Record]:
        """Return the records with any of the words, best first; or with no words, the latest."""
        if len(words) > MAX_QUERY_LENGTH:
            raise BadInput(f"A search has at most {MAX_QUERY_LENGTH} characters. Use fewer words.")
        params = {"words": to_one_line(words, MAX_QUERY_LENGTH), "project": project or None}
        return await self._board.get(
            list[Record], "/v1/knowledge", limit=limit, retired=retired, **params
        )

    async def list_task_records(self) -> list[Record]:
        """Return the records relevant to the task of this token's attempt, the best first."""
        return await self._board.get(list[Record], "/v1/task/knowledge")

    async def pack(self, attempt: str) -> Pack:
        goal = await self._core.goal(get_goal_id(attempt))
        view = goal.get_attempt(attempt)
        if view is None or view.pack is None:
            given = ", ".join(item.id for item in goal.attempts if item.pack)
            hint = f"Name one of: {given}." if given else "An agent gets one when it starts."
            raise BadInput(f"{to_one_line(attempt, 80)} is not an attempt with a pack. {hint}")
        if goal.expired_at:
            raise BadInput(f"The artifacts of {goal.goal}, and so its packs, have been deleted.")
        return Pack.model_validate_json(await self._core.artifacts(goal.project).get(view.pack))
