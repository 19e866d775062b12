"""What an operator's own tools see: traces, metrics, statistics and health."""

import httpx2

from purrallel.host.home import Home


def test_a_running_stack_says_that_it_is_ready(stack):
    with httpx2.Client(
        base_url=Home.resolve().require_state().get_url("board"), trust_env=False
    ) as http:
        assert http.get("/health/live").status_code == 204
        assert http.get("/health/ready").json() == {
            "postgres": "ok",
            "temporal": "ok",
            "workers": "ok",
        }
