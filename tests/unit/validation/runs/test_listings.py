from concurrent.futures import ThreadPoolExecutor

from purrallel.sandbox.toolchain.listings import hash_listing


def test_a_shared_listing_shows_each_callers_own_earlier_change(tmp_path):
    def is_own_change_listed(number):
        before = hash_listing([tmp_path], ["-type", "f"], "%p")
        (tmp_path / str(number)).touch()
        return hash_listing([tmp_path], ["-type", "f"], "%p") != before

    with ThreadPoolExecutor(6) as threads:
        assert all(threads.map(is_own_change_listed, range(18)))
