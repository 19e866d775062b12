import pytest

from purrallel.ecosystems.shell_parser import parse_calls


@pytest.mark.parametrize(
    ("command", "run"),
    [
        ("python -m pytest -q", ["pytest"]),
        ("A=1 timeout 5 .venv/bin/ruff check . > out.txt 2>&1", ["ruff"]),
        ("cd app && uv run --frozen pytest; make lint", ["uv", "pytest", "make"]),
        ("bash -ec 'mypy . | tee log'", ["mypy", "tee"]),
        ("python -W error tools/check.py --all", ["tools/check.py"]),
        ("python -c 'import sys'", ["python"]),
        ("cat > file <<END\n./not-a-program\nEND", ["cat"]),
        ("if grep -q x file; then ./fix; fi", ["grep", "fix", "fi"]),
    ],
)
def test_the_programs_that_a_command_runs_are_found(command, run):
    assert [call.script or call.tool for call in parse_calls(command)] == run
