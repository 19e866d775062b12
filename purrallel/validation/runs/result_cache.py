"""Reusing a run's result, and waiting for a run that is under way instead of repeating it."""

import base64
import contextlib
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from typing import Self

from purrallel.ecosystems.files import hash_json
from purrallel.models.errors import PurrallelError
from purrallel.models.ids import Commit
from purrallel.models.result_cache import (
    CLAIM_TTL_SECONDS,
    MAX_RESULT_BYTES,
    VERDICT_MAX_AGE,
    CachedRun,
    Claim,
    ClaimResponse,
)
from purrallel.models.results.evidence import ReusedRun, Run, RunnerConfig
from purrallel.sandbox.environment import RunStore, SandboxEnvironment
from purrallel.sandbox.spec import StoppedError
from purrallel.sandbox.toolchain.build_cache import BuildCache
from purrallel.sandbox.toolchain.plans import InstallError
from purrallel.support.model import Model
from purrallel.support.text import to_one_line
from purrallel.validation.runs.request import Request, Result
from purrallel.validation.runs.run_key import RunKey, compute_run_key

_MAX_POLL_SECONDS = 1


class _CachedResult(Model):
    run: Run
    survey: RunnerConfig
    is_in_doubt: bool
    title: str
    goal: str
    commit: Commit

    def serialize(self) -> str:
        return base64.b64encode(zlib.compress(self.model_dump_json().encode())).decode()

    @classmethod
    def deserialize(cls, text: str) -> Self:
        return cls.model_validate_json(zlib.decompress(base64.b64decode(text)))


def get_or_run(env: SandboxEnvironment, request: Request, execute: Callable[[], Result]) -> Result:
    """Return the cached result of the same run, or else `execute` it and cache the result."""
    if env.result_cache is None:
        return execute()
    try:
        key = compute_run_key(env, request)
    except InstallError:
        return execute()  # It says why, as the run's result.
    entry = _Entry(env, env.result_cache, request, key)

    # Only a baseline that is really run fills this worker's build cache, so one of them must be.
    cache = BuildCache(env, request.check)
    if request.is_baseline and cache.is_missing:
        filling = _Entry(
            env, env.result_cache, request, RunKey(hash_json([key, env.host]), key.history)
        )
        with filling.claim(max_age=0):
            if cache.is_missing:
                return entry.store(execute())

    max_age = request.max_age if request.is_baseline else min(request.max_age, VERDICT_MAX_AGE)
    with entry.claim(max_age) as answer:
        return entry.load(answer) if answer.result else entry.store(execute())


class _Entry:
    def __init__(
        self, env: SandboxEnvironment, store: RunStore, request: Request, key: RunKey
    ) -> None:
        self._env, self._store, self._request, self._key = env, store, request, key
        self._holder, self._is_stored = uuid.uuid4().hex, False

    @contextlib.contextmanager
    def claim(self, max_age: float) -> Iterator[ClaimResponse]:
        """Yield an answer with a result, or else hold the claim while the run is made."""
        claim = Claim(holder=self._holder, history=self._key.history, max_age=max_age)
        answer = ClaimResponse() if self._env.terms.fresh else self._wait(claim)
        if not answer.is_granted:
            yield answer
            return

        renewal = threading.Thread(target=self._renew, args=(claim, ended := threading.Event()))
        renewal.start()
        try:
            yield answer
        finally:
            ended.set()
            renewal.join()
            if not self._is_stored:
                with contextlib.suppress(PurrallelError):  # The claim expires by itself.
                    self._store.put(self._key.inputs, CachedRun(holder=self._holder))

    def store(self, result: Result) -> Result:
        """A run that was stopped, or that may have found the disk full, is not cached."""
        env, request, run = self._env, self._request, result.run
        metadata = {"title": request.title, "goal": env.goal, "commit": request.commit}
        packed = _CachedResult(**vars(result), **metadata).serialize()
        if not (run.stopped or env.host.is_full or len(packed) > MAX_RESULT_BYTES):
            history = None if run.ignored_history else self._key.history
            record = CachedRun(holder=self._holder, result=packed, history=history)
            self._store.put(self._key.inputs, record)
            self._is_stored = True
        return result

    def load(self, answer: ClaimResponse) -> Result:
        stored, request = _CachedResult.deserialize(answer.result or ""), self._request
        reused = ReusedRun(
            check=request.check,
            used_as=request.title,
            made_as=stored.title,
            goal=stored.goal,
            commit=stored.commit,
        )
        self._log(f"Not run again: {reused.source}. --fresh would run it.")
        # A merge reuses its origin goal's results without confirming them again.
        needs_confirmation = stored.is_in_doubt or stored.goal != answer.origin
        return Result(
            stored.run.model_copy(update={"reused": reused}), stored.survey, needs_confirmation
        )

    def _wait(self, claim: Claim) -> ClaimResponse:
        """Wait while another validator makes the run, for at most as long as a run may take."""
        start_time = time.monotonic()
        while True:
            answer = self._store.claim(self._key.inputs, claim)
            if answer.result or answer.is_granted:
                return answer
            if self._env.control.stop.is_set():
                raise StoppedError
            if (
                waited := time.monotonic() - start_time
            ) > self._env.terms.timeout + CLAIM_TTL_SECONDS:
                self._log("Another validator has not finished the same run in time. Starting it.")
                return answer
            time.sleep(min(0.1 + waited / 4, _MAX_POLL_SECONDS))  # Many goals may be asking.

    def _renew(self, claim: Claim, ended: threading.Event) -> None:
        while not ended.wait(CLAIM_TTL_SECONDS / 4):
            with contextlib.suppress(PurrallelError):  # At worst, the run is made twice.
                self._store.claim(self._key.inputs, claim)

    def _log(self, message: str) -> None:
        control, request = self._env.control, self._request
        control.write_heading(f"{request.title}: {to_one_line(request.check, 200)}")
        control.on_output(f"{message}\n".encode())
