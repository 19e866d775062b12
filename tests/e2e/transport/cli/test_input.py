"""Is input taken as people give it, and is bad input refused with its cause?"""

import pytest

from tests.support.repos import FIX

pytestmark = pytest.mark.usefixtures("quick_check")

UNSAFE_OBJECTIVE = (
    "fix \"it\" $(touch pwned) `id` <b>[red]x[/red]</b> \x1b]0;title\x07\x1b[31m\nsecond 'line'"
)


def test_an_objective_stays_text_everywhere(cli, repo):
    result = cli.run(f"tee prompt.txt; {FIX}", objective=UNSAFE_OBJECTIVE).expect(0)
    branch = result.json["branch"]

    assert result.json["objective"] == UNSAFE_OBJECTIVE
    assert UNSAFE_OBJECTIVE in repo.git("show", f"{branch}:prompt.txt")
    assert branch.startswith("purrallel/fix-it-touch-")
    assert repo.changed(branch) == ["bills.py", "prompt.txt"]
    assert not (repo.path / "pwned").exists()

    outputs = [cli(*words).expect(0).out for words in (["show", result.goal], ["status"])]
    for text in (*outputs, result.err, cli.logs(result.goal), repo.git("log", "-1", branch)):
        assert "$(touch pwned) `id` <b>[red]x[/red]</b>" in text
        assert "\x1b" not in text
