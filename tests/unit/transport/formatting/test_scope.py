"""A goal starts by printing its scope in one line, unless the scope is unusual."""

import pytest

from purrallel.models.goals.spec import Caps
from purrallel.models.scope import Environment, Resources, Scope, Verb, Volume
from purrallel.transport.formatting.scope import format_scope, summarize_scope


def build_scope(verbs=(), credential=False, budget=None, externality="nothing leaves", **resources):
    return Scope(
        resources=Resources(**{"checkout": "/repo", "providers": (), "hosts": ()} | resources),
        verbs=(Verb.EDIT, Verb.RUN, *verbs),
        environment=Environment(image=None, credential_inside=credential),
        volume=Volume(budget=budget, attempts=3, caps=Caps()),
        duration=3600,
        externality=externality,
        reversibility="it adds one branch, which can be deleted",
    )


def test_a_usual_scope_takes_one_line():
    assert summarize_scope(build_scope()) == [
        "Scope: sandboxed, nothing leaves, up to 3 attempts of 1h"
    ]


@pytest.mark.parametrize(
    ("budget", "expected"), [(None, "no budget"), (2_000_000, "a budget of $2")]
)
def test_the_line_says_where_code_goes_and_what_may_be_spent(budget, expected):
    sent = "code may be sent to anthropic"
    [line] = summarize_scope(build_scope(providers=("anthropic",), externality=sent, budget=budget))

    assert sent in line
    assert expected in line


@pytest.mark.parametrize(
    "unusual",
    [
        {"hosts": ("example.com",)},
        {"tools": ("deploy",)},
        {"authorisation": "staging"},
        {"verbs": (Verb.SEARCH_WEB,)},
        {"credential": True},
    ],
    ids=lambda unusual: next(iter(unusual)),
)
def test_an_unusual_scope_is_printed_in_full(unusual):
    lines = summarize_scope(build_scope(**unusual))

    assert lines == format_scope(build_scope(**unusual))
    assert len(lines) == len(Scope.model_fields)
