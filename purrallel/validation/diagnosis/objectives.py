"""Whether an objective asks for the very thing that a failing test lacks."""

import re

from purrallel.support.symptoms import Symptom, SymptomKind

_ASKS_TO_SUPPLY_OR_REMOVE = re.compile(
    r"(?i)\b(?:add|creat|writ|implement|introduc|generat|provid|new\b|missing|absent|default|unset"
    r"|not (?:set|installed)|optional|fall(?:s|ing)? ?back|without|remov|drop|replac|renam|typo"
    r"|import|depend|requir|upgrad|migrat|mock|stub)"
)
_ASKS_ABOUT_CONNECTIONS = re.compile(
    r"(?i)connection ?(?:error|fail)|refused|unreachable|offline|\b(?:mock|stub|retr[yi]|listen)"
    r"|\bis (?:down|unavailable)|\b(?:without|no|not need|not use)\b.{0,20}\b(?:network|server)"
)
_STEM_LENGTH = 4


def is_repair_requested(objective: str, symptom: Symptom) -> bool:
    if symptom.kind is SymptomKind.NETWORK:
        return bool(_ASKS_ABOUT_CONNECTIONS.search(objective))
    if symptom.kind is SymptomKind.UNRECOGNIZED:
        return contains_identifier(objective, symptom.subject.partition(":")[0].split(".")[-1])
    name = re.escape(symptom.subject.rstrip("/").rpartition("/")[2])
    is_named = re.search(rf"(?i)(?<!\w){name}(?!\w)", objective)
    return bool(is_named and _ASKS_TO_SUPPLY_OR_REMOVE.search(objective))


def contains_identifier(objective: str, identifier: str) -> bool:
    """Whether `objective` has each word of `identifier`: "parsing durations", `parse_duration`."""
    stems = _get_stems(identifier)
    return bool(stems) and stems <= _get_stems(objective)


def _get_stems(text: str) -> set[str]:
    return {word.lower()[:_STEM_LENGTH] for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", text)}
