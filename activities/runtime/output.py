"""Sending a step's output to the board. Its start is sent live, and its end once it has ended."""

import asyncio
import codecs
import contextlib
import threading
from collections.abc import Iterable

from purrallel.client.worker import WorkerClient
from purrallel.models.errors import PurrallelError
from purrallel.support.redaction import Redactor
from purrallel.support.units import MIB, format_size

HEAD, TAIL = 4 * MIB, MIB // 2
_CHUNK = 128 * 1024


class LogStream:
    def __init__(self, core: WorkerClient, goal: str, source: str) -> None:
        self._core, self._goal, self._source = core, goal, source
        self._unsent, self._tail, self._total = bytearray(), bytearray(), 0
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redactor = Redactor((), self._append)
        self._write_lock, self._send_lock = threading.Lock(), asyncio.Lock()

    def add_secrets(self, secrets: Iterable[str]) -> None:
        self._redactor.known += secrets

    def write(self, data: bytes) -> None:
        """Called from the sandbox's thread. It never waits for the board."""
        with self._write_lock:
            self._redactor.write(data)

    def _append(self, data: bytes) -> None:
        capacity = max(HEAD - self._total, 0)
        self._unsent += data[:capacity]
        self._tail += data[capacity:]
        del self._tail[:-TAIL]
        self._total += len(data)

    async def stream(self) -> None:
        while True:
            await asyncio.sleep(0.25)
            await self.flush()

    async def flush(self, *, final: bool = False) -> None:
        async with self._send_lock:
            text = self._decoder.decode(self._drain(final), final)
            with contextlib.suppress(PurrallelError):  # A lost log must not lose the work.
                for start in range(0, len(text), _CHUNK):
                    await self._core.append_log(self._goal, self._source, text[start:][:_CHUNK])

    def _drain(self, final: bool) -> bytearray:
        with self._write_lock:
            if final:
                self._redactor.close()
            data, self._unsent = self._unsent, bytearray()
            if final and self._tail:
                if dropped := self._total - HEAD - len(self._tail):
                    data += f"\n[… {format_size(dropped)} of output are not kept …]\n".encode()
                data, self._tail = data + self._tail, bytearray()
            return data
