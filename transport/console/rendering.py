"""The templates' environment and filters. What a template prints is escaped and made printable."""

import hashlib
import re
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

import jinja2
from fastapi.responses import HTMLResponse
from markupsafe import Markup

from purrallel.domain.store.queries.overview import SHUTDOWN_GRACE
from purrallel.models.money import format_usd
from purrallel.models.results.effects import EffectView
from purrallel.models.results.summary import (
    format_effect_state,
    format_reason,
    format_task_state,
    get_conclusion,
)
from purrallel.models.states import GoalState
from purrallel.models.views import AttemptView, GoalView
from purrallel.support.text import escape_unprintable, format_count, to_one_line
from purrallel.support.units import format_duration
from purrallel.transport.formatting.colours import parse_spans, strip_colours
from purrallel.transport.formatting.events import describe_event, get_comment
from purrallel.transport.formatting.scope import format_cost, format_scope
from purrallel.transport.formatting.statistics import format_figures

ROOT = "/console"
_PACKAGE_DIRECTORY = Path(__file__).parent


def render(template: str, status: int, /, **values: object) -> HTMLResponse:
    return HTMLResponse(_get_environment().get_template(template).render(values), status)


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PACKAGE_DIRECTORY / "templates"),
        autoescape=True,
        finalize=_sanitize_value,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.globals |= {"root": ROOT, "static": _get_static_url}
    environment.filters |= {
        "conclusion": get_conclusion,
        "cost": format_cost,
        "counted": format_count,
        "duration": format_duration,
        "event_words": describe_event,
        "figures": format_figures,
        "headline": _format_headline,
        "in_colour": render_colours,
        "line": to_one_line,
        "number": "{:,}".format,
        "open_effects": _list_unsettled_effects,
        "reason": format_reason,
        "remark": get_comment,
        "scope_lines": format_scope,
        "sentence": _format_sentence,
        "silent_attempts": _list_unreleased_attempts,
        "standing": format_effect_state,
        "task_state": format_task_state,
        "usd": format_usd,
        "without_colours": strip_colours,
        "words": _format_state,
    }
    environment.tests["investigation"] = _is_investigation
    return environment


def _sanitize_value(value: object) -> object:
    return (
        escape_unprintable(value)
        if isinstance(value, str) and not isinstance(value, Markup)
        else value
    )


@cache
def _get_static_url(name: str) -> str:
    digest = hashlib.sha256((_PACKAGE_DIRECTORY / "static" / name).read_bytes()).hexdigest()[:10]
    return f"{ROOT}/static/{name}?{digest}"


def render_colours(text: str) -> Markup:
    span = Markup('<span class="{}">{}</span>')
    return Markup().join(span.format(*e) if e.style else e.text for e in parse_spans(text)[0])


def _format_state(state: str) -> str:
    return "validating" if state == "in_review" else state.replace("_", " ")


def _format_sentence(text: str) -> str:
    """Capitalise a text, unless it starts with the name of a file or a test."""
    return text[0].upper() + text[1:] if re.match("[a-z]+[ :] ?", text) else text


def _format_headline(objective: str, max_length: int) -> str:
    return to_one_line(objective.partition("\n")[0], max_length)


def _is_investigation(goal: GoalView) -> bool:
    return goal.scope.resources.authorisation is not None


def _list_unreleased_attempts(goal: GoalView) -> list[AttemptView]:
    """List the attempts that ended a while ago, but whose host has not reported them stopped."""
    cutoff = datetime.now(UTC) - SHUTDOWN_GRACE
    return [a for a in goal.attempts if a.holds_slot and a.ended_at and a.ended_at < cutoff]


def _list_unsettled_effects(goal: GoalView) -> list[EffectView]:
    """List the effects that need review. The promoter handles a running goal's delivery."""
    unsettled = (
        e for e in goal.effects if format_effect_state(e) in ("unknown", "awaits approval")
    )
    return [e for e in unsettled if not (e.delivers and goal.state is GoalState.RUNNING)]
