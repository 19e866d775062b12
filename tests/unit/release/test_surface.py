"""What the docs of the last release show still works. It may grow, and may not shrink."""

import enum
from pathlib import Path
from types import SimpleNamespace

import pytest
import typer
from pydantic import create_model

from purrallel import Core
from tests.unit.release import surface

RELEASED = surface.load(Path(__file__).with_name("surface.txt").read_text())


def get_released(area):
    items = {item: parts for item, parts in RELEASED.items() if item.startswith(f"{area} ")}
    assert items
    return items


def read_python_surface():
    return surface.read_python_surface(
        item.removeprefix("python ") for item in get_released("python")
    )


READERS = {
    "python": read_python_surface,
    "json": surface.read_json_surface,
    "cli": surface.read_cli_surface,
    "http": surface.read_http_surface,
    "mcp": surface.read_mcp_surface,
    "env": surface.read_environment_surface,
}


def find_breaking_changes(area):
    return surface.find_breaking_changes(get_released(area), READERS[area]())


@pytest.mark.parametrize("area", READERS)
def test_the_release_is_not_broken(area):
    changes = find_breaking_changes(area)

    assert not changes, "These changes would break users of the release:\n" + "\n".join(changes)


def test_a_removed_method_is_named(monkeypatch):
    defining = next(base for base in Core.__mro__ if "approve" in vars(base))
    monkeypatch.delattr(defining, "approve")

    assert "python purrallel.Core.approve is gone" in find_breaking_changes("python")


def test_a_method_may_be_delegated(monkeypatch):
    defining = next(base for base in Core.__mro__ if "approve" in vars(base))
    delegate = type("Delegate", (), {"approve": defining.approve})()
    monkeypatch.setattr(defining, "approve", property(lambda _: delegate.approve))

    assert [change for change in find_breaking_changes("python") if "Core.approve" in change] == []


def build_model(**defaults):
    return create_model("Example", **{name: (int, default) for name, default in defaults.items()})


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (lambda a: 0, lambda a, b=1, *, c=2: 0, []),
        (lambda a: 0, lambda a=1: 0, []),
        (lambda *, a: 0, lambda a: 0, []),
        (lambda a, b=1: 0, lambda a: 0, ["`b` is gone"]),
        (lambda a: 0, lambda a, b: 0, ["`b` is now required"]),
        (lambda a=1: 0, lambda a: 0, ["`a` is now required"]),
        (lambda a=1: 0, lambda a=2: 0, ["`1:a=1` became `1:a=2`"]),
        (lambda a=1: 0, lambda b=1, a=1: 0, ["`1:a=1` became `2:a=1`"]),
        (lambda a: 0, lambda *, a: 0, ["`1:a!` became `a!`"]),
        (lambda a=1: 0, lambda a=1, /: 0, ["`a` is gone"]),
        (build_model(a=1), build_model(b=2, a=1), []),
        (build_model(a=1), build_model(b=...), ["`a` is gone", "`b` is now required"]),
        (enum.Enum("E", {"A": "a"}), enum.Enum("E", {"A": "a", "B": "b"}), []),
        (enum.Enum("E", {"A": "a"}), enum.Enum("E", {"A": "b"}), ["`A='a'` became `A='b'`"]),
        (type("E", (KeyError,), {}), type("E", (LookupError,), {}), ["`is KeyError` is gone"]),
    ],
)
def test_only_an_incompatible_change_to_python_is_a_break(before, after, expected):
    old, new = ({"it": surface.describe(SimpleNamespace(it=e), "it")} for e in (before, after))

    assert surface.find_breaking_changes(surface.load(surface.dump(old)), new) == [
        f"it: {e}" for e in expected
    ]


def test_a_renamed_flag_is_named():
    def run_old(goal: str, limit: int = 5): ...
    def run_new(goal: str, max_count: int = 5): ...

    def read(function):
        app = typer.Typer()
        app.command()(function)
        return surface.read_cli_surface(typer.main.get_command(app), "cli show")

    assert surface.find_breaking_changes(read(run_old), read(run_new)) == [
        "cli show: `--limit VALUE` is gone"
    ]
