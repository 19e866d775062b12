"""A goal's scope, in full or in one line, and its cost, in words."""

from purrallel.models.money import MILLION, format_usd
from purrallel.models.scope import Scope, Verb
from purrallel.models.views import Cost
from purrallel.support.text import format_count
from purrallel.support.units import format_duration, format_size


def summarize_scope(scope: Scope) -> list[str]:
    """Describe a scope in one line, or in full if it reaches more than the agents' own models."""
    resources, volume = scope.resources, scope.volume
    has_external_access = resources.hosts or resources.tools or resources.authorisation
    if has_external_access or Verb.SEARCH_WEB in scope.verbs or scope.environment.credential_inside:
        return format_scope(scope)
    attempts = (
        f"up to {format_count(volume.attempts, 'attempt')} of {format_duration(scope.duration)}"
    )
    return [
        f"Scope: {', '.join(['sandboxed', scope.externality, attempts, *_format_budget(scope)])}"
    ]


def format_scope(scope: Scope) -> list[str]:
    resources, environment, volume = scope.resources, scope.environment, scope.volume
    caps, authorisation = volume.caps, resources.authorisation
    fields = {
        "resources": [
            f"a copy of {resources.checkout}",
            *(f"models of {provider}" for provider in resources.providers),
            *(
                resources.hosts
                or [f"the targets of {authorisation}" if authorisation else "no hosts"]
            ),
            *(f"the tool {tool}" for tool in resources.tools),
        ],
        "verbs": [verb.replace("_", " ") for verb in scope.verbs],
        "environment": [
            environment.image or "bubblewrap",
            f"{'a' if environment.credential_inside else 'no'} credential inside",
        ],
        "volume": [
            *_format_budget(scope),
            f"{format_count(volume.attempts, 'attempt')} each",
            f"{format_size(caps.memory)} of memory",
            f"{format_size(caps.disk)} of disk",
        ],
        "duration": [f"{format_duration(scope.duration)} for each attempt"],
        "externality": [scope.externality],
        "reversibility": [scope.reversibility],
    }
    return [f"{name:<15}{', '.join(parts)}" for name, parts in fields.items()]


def _format_budget(scope: Scope) -> list[str]:
    if scope.volume.budget is not None:
        return [f"a budget of {format_usd(scope.volume.budget)}"]
    return ["no budget"] if scope.resources.providers else []


def format_cost(cost: Cost) -> str:
    known = format_usd(round(cost.usd * MILLION))
    if not cost.unknown:
        return known
    text = f"{known} + unknown" if cost.usd else "unknown"
    if cost.at_most is None:
        return text
    return (
        f"{text}, at most "
        f"{format_usd(round(cost.at_most * MILLION))}{' in all' if cost.usd else ''}"
    )
