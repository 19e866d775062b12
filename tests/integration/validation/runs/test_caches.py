"""Cache eviction by age and by size."""

import os
import time

import pytest

from purrallel.domain.store.artifacts.blobs import DirectoryBlobs
from purrallel.host import disk_usage
from purrallel.sandbox import caches
from purrallel.sandbox.host import Host
from purrallel.sandbox.workspace.scratch import Scratch
from purrallel.support.units import MIB


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


def create_entry(host, name, hours_ago):
    """Create a cache entry of 1 MiB that was last used `hours_ago`."""
    (entry := host.root / name).mkdir(parents=True)
    (entry / "data").write_bytes(os.urandom(MIB))
    (entry / "used").touch()
    for path in (entry / "used", entry):
        os.utime(path, (mtime := time.time() - hours_ago * 3600, mtime))
    return entry


def test_lru_entries_are_evicted_until_the_rest_fit_the_cap(host, monkeypatch):
    ages = {
        "shelves/a/old": 9,
        "packs/a/old": 8,
        "mirrors/a": 7,
        "packs/b/new": 2,
        "shelves/b/x": 3,
    }
    entries = [create_entry(host, name, hours) for name, hours in ages.items()]
    exempt = [create_entry(host, name, 900) for name in ("unsaved/work", "artifacts/a")]
    assert caches.trim_caches(host) == 0

    monkeypatch.setenv("PURRALLEL_MAX_CACHE_SIZE", "2.5MiB")
    assert caches.trim_caches(host) == 3
    assert [entry for entry in entries + exempt if entry.exists()] == entries[3:] + exempt
    usage = disk_usage.measure_home(host.root)
    assert {name: size // MIB for name, size in usage.items()} == {
        "bytes": 4,
        "artifact_bytes": 1,
        "cache_bytes": 2,
    }


def test_an_entry_that_a_running_step_may_use_is_never_evicted(host):
    before = create_entry(host, "shelves/a/before", 0.001)
    step = Scratch.create(host.scratch, "step")
    mounted = create_entry(host, "shelves/a/mounted", 0)

    caches.trim_caches(host, 0)
    assert (before.exists(), mounted.exists()) == (False, True)
    step.lock.close()  # As when its worker dies.
    caches.trim_caches(host, 0)
    assert not mounted.exists()


async def test_a_boards_copies_of_a_bucket_shrink_to_the_cap(host):
    ages = {"a/oldest": 3, "a/older": 2, "a/old": 1, "a/new": 0}
    for name, hours in ages.items():
        path = create_entry(host, name, hours) / "data"
        os.utime(path, (0, time.time() - hours * 3600))
    copies = DirectoryBlobs(host.root)

    await copies.trim_to_size(3 * MIB, time.time() - 60)
    assert len(list(host.root.glob("a/*/data"))) == 3
    await copies.trim_to_size(0, time.time() - 60)
    assert [path.parent.name for path in host.root.glob("a/*/data")] == ["new"]
