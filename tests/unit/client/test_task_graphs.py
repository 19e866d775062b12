"""A goal's graph of tasks is refused unless its tasks can be put in order."""

import pytest

from purrallel import BadInput, GoalSpec
from tests.support.cases.teams import build_task


@pytest.mark.parametrize(
    ("tasks", "words"),
    [
        ([build_task("a", "A", "b"), build_task("b", "B", "a")], "cycle"),
        ([build_task("api", "A"), build_task("b", "B", "apy")], "Did you mean api"),
        ([build_task("a", "A"), build_task("a", "B")], "two tasks"),
        ([{"id": "a", "objective": "A", "need": []}], "Did you mean needs"),
        ([build_task(f"t{n}", "A") for n in range(51)], "limit is 50"),
    ],
)
def test_a_graph_that_has_no_order_is_refused(tasks, words):
    with pytest.raises(BadInput, match=words):
        GoalSpec.parse({"objective": "All", "tasks": tasks})
