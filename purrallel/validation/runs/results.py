"""Per-test results, which are too large for the board's records and so are artifacts."""

import uuid
from pathlib import Path

from pydantic import TypeAdapter

from purrallel.models.ids import Digest
from purrallel.models.results.evidence import CheckBaseline, CheckRuns, Evidence, ReusedRun, Run
from purrallel.sandbox.environment import SandboxEnvironment

_BASELINES, _RESULTS = TypeAdapter(list[CheckBaseline]), TypeAdapter(list[CheckRuns])


def store_baselines(env: SandboxEnvironment, baselines: list[CheckBaseline]) -> Digest:
    return _store(env, _BASELINES.dump_json(baselines))


def fetch_baselines(env: SandboxEnvironment, digest: Digest) -> list[CheckBaseline]:
    return _BASELINES.validate_json(_fetch(env, digest))


def store_results(env: SandboxEnvironment, results: list[CheckRuns]) -> Digest:
    return _store(env, _RESULTS.dump_json(results))


def fetch_results(env: SandboxEnvironment, digest: Digest) -> list[CheckRuns]:
    return _RESULTS.validate_json(_fetch(env, digest))


def list_reused_runs(results: list[CheckRuns]) -> tuple[ReusedRun, ...]:
    parts = [part for runs in results for part in (runs.baseline.run, *dict(runs).values())]
    return tuple(run.reused for run in parts if isinstance(run, Run) and run.reused)


def store_evidence(env: SandboxEnvironment, evidence: Evidence) -> Digest:
    return _store(env, evidence.model_dump_json().encode())


def fetch_evidence(env: SandboxEnvironment, digest: Digest) -> Evidence:
    return Evidence.model_validate_json(_fetch(env, digest))


def _store(env: SandboxEnvironment, data: bytes) -> Digest:
    (path := _generate_path(env)).write_bytes(data)
    return env.store.put(path)


def _fetch(env: SandboxEnvironment, digest: Digest) -> bytes:
    env.store.fetch(digest, path := _generate_path(env))
    return path.read_bytes()


def _generate_path(env: SandboxEnvironment) -> Path:
    return env.directory / f"results-{uuid.uuid4().hex}.json"
