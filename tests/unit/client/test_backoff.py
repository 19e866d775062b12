"""How long a retry pauses, and when it gives up."""

from purrallel.support.backoff import Backoff


def test_pauses_double_up_to_the_longest_however_many_tries_fail():
    backoff = Backoff(1, 8)
    for max_delay in [1, 2, 4, *[8] * 2000]:
        assert max_delay / 2 <= backoff.compute_delay() <= max_delay


def test_every_try_is_made_without_a_timeout():
    backoff = Backoff(0.001, 0.001, min_tries=3)

    assert [backoff.wait_blocking() for _ in range(3)] == [True, True, False]


async def test_it_gives_up_rather_than_pause_past_its_timeout():
    assert await Backoff(0.001, 0.001, timeout=600).wait()
    assert not await Backoff(3600, 3600, timeout=600).wait()
