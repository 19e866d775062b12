"""Counting a run's tests from reports that are still being written, by code that is not trusted."""

import json
import os

import pytest

from purrallel.models.results.evidence import RunProgress
from purrallel.validation.runs.progress import ProgressMeter


def format_events(outcome, *tests):
    return json.dumps({"tests": dict.fromkeys(tests, outcome)}) + "\n"


@pytest.mark.parametrize(
    ("file", "report"),
    [
        ("a.jsonl", format_events("passed", 'a["x"]')
         + format_events("failed", "b") + format_events("passed", "b")),
        ("go.1", '{"Action":"pass","Package":"p","Test":"A"}\n{"Action":"run","Package":"p",'
         '"Test":"C"}\n{"Action":"fail","Package":"p","Test":"B"}\n'),
        ("cargo.1", "running 3 tests\ntest a ... ok\ntest b ... FAILED\ntest c ... "),
    ],
)  # fmt: skip
def test_each_finished_test_counts_once_however_the_report_arrives(tmp_path, file, report):
    meter = ProgressMeter(tmp_path, total=3)
    for end in range(0, len(report) + 7, 7):
        (tmp_path / file).write_text(report[:end])
        progress = meter.get_progress("regression run")

    assert (progress.done, progress.total) == (2, 3)


def test_without_a_baseline_the_total_is_what_the_runner_announced(tmp_path):
    (tmp_path / "a.jsonl").write_text(
        format_events("unreported", *"abc") + format_events("passed", "a")
    )

    assert str(ProgressMeter(tmp_path).get_progress("baseline")).startswith(
        "baseline: 1 of 3 tests"
    )


def test_a_poll_follows_no_link_opens_no_pipe_and_has_a_read_limit(tmp_path):
    (reports := tmp_path / "reports").mkdir()
    (tmp_path / "outside").write_text(format_events("passed", "a"))
    (reports / "link.jsonl").symlink_to(tmp_path / "outside")
    os.mkfifo(reports / "pipe.jsonl")
    (reports / "huge.jsonl").write_text(" " * 2**20 + format_events("passed", "b"))
    meter = ProgressMeter(reports)

    assert [meter.get_progress("run").done for _ in range(3)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({}, "candidate run"),
        ({"done": 1, "check": "make"}, "candidate run (make): 1 test"),
        ({"total": 1200, "seconds_left": 80}, "candidate run: 0 of 1,200 tests, about 1m20s left"),
    ],
)
def test_progress_says_only_what_is_known(fields, words):
    assert str(RunProgress(run="candidate run", **fields)) == words
