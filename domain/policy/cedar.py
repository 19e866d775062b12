"""Evaluating a project's Cedar policy. An error in the policy denies the request."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib.resources import files
from itertools import accumulate
from typing import Any

import cedarpy

from purrallel.models.errors import BadInput
from purrallel.models.policy_decisions import Answer, Policy, PolicyDecision, Reason
from purrallel.models.states import Risk
from purrallel.support.model import hash_canonical_json
from purrallel.support.text import to_one_line

DEFAULTS = (files(__package__) / "default.cedar").read_text()
_SCHEMA_TEXT = (files(__package__) / "requests.cedarschema").read_text()
_SCHEMA = cedarpy.Schema.from_str(_SCHEMA_TEXT)
# Cedar's parser is recursive: a larger rule could overflow the stack and end the process.
_MAX_DEPTH, _MAX_TOKENS = 20, 600


@dataclass(frozen=True)
class PolicyRequest:
    account: str
    action: str
    project: str
    context: Mapping[str, object]
    risk: Risk
    """The risk if the policy allows it outright. Otherwise the risk is R3."""


def build_policy(text: str) -> Policy:
    return Policy(defaults=DEFAULTS, project=text, digest=hash_canonical_json([DEFAULTS, text]))


def require_valid(text: str) -> None:
    rules = _parse(text)
    for name, rule in rules.items():
        checked = cedarpy.validate_policies(_serialize({name: rule}), _SCHEMA)
        if not checked.validation_passed:
            message = re.sub(r"^for policy `\w+`, ", "", checked.errors[0].error)
            raise BadInput(
                f"The rule {to_one_line(name, 80)} cannot be used: {to_one_line(message, 400)}. "
                "`purrallel policy` shows examples of valid rules."
            )


def evaluate(text: str, query: PolicyRequest) -> PolicyDecision:
    """Evaluate `query` against the default rules and the project's own, which are in `text`."""
    risk, digest = query.risk, build_policy(text).digest
    try:
        allowed, reasons = _authorise(text, query, approved=False)
        answer = Answer.ALLOW
        if not allowed:
            allowed, after = _authorise(text, query, approved=True)
            answer, reasons = (Answer.ASK, reasons) if allowed else (Answer.DENY, after)
        sampled = answer is Answer.ALLOW and risk is Risk.R2 and "dice" in query.context
        if sampled:
            sampled, sample_reasons = _authorise(text, query, approved=False, action="sample")
            reasons += sample_reasons if sampled else ()
    except BadInput as error:
        answer, reasons, sampled = Answer.DENY, (Reason(rule="error", text=str(error)),), False
    return PolicyDecision(
        answer=answer,
        risk=risk if answer is Answer.ALLOW else Risk.R3,
        reasons=reasons,
        policy=digest,
        sampled=sampled,
    )


def _authorise(
    text: str, query: PolicyRequest, *, approved: bool, action: str | None = None
) -> tuple[bool, tuple[Reason, ...]]:
    rules, compiled = _compile(text)
    request = {
        "principal": {"type": "Account", "id": query.account},
        "action": {"type": "Action", "id": action or query.action},
        "resource": {"type": "Project", "id": query.project},
        "context": {**query.context, "approved": approved},
    }
    result = cedarpy.is_authorized(request, compiled, [], _SCHEMA)
    if errors := result.diagnostics.errors:  # Cedar itself would only skip that rule.
        raise BadInput(f"the policy has an error: {to_one_line(errors[0], 400)}")

    decisive = set(result.diagnostics.id_annotations_by_reason.values())
    reasons = tuple(
        Reason(rule=name, text=rule["annotations"].get("reason") or f"the rule {name}")
        for name, rule in rules.items()
        if name in decisive
    )
    return result.allowed, reasons or (Reason(rule="none", text="no rule permits it"),)


@lru_cache(maxsize=64)
def _compile(text: str) -> tuple[dict[str, Any], cedarpy.PolicySet]:
    rules = _parse(DEFAULTS) | _parse(text)
    return rules, cedarpy.PolicySet.from_str(_serialize(rules))


def _parse(text: str) -> dict[str, Any]:
    """Return the rules in Cedar's JSON form, by their `@id`."""
    _check_size(text)
    try:
        parsed = json.loads(cedarpy.policies_to_json_str(text))
    except ValueError as error:
        raise BadInput(
            f"The policy is not valid Cedar: {to_one_line(str(error), 400)}. Correct it."
        ) from None
    if parsed["templates"]:
        raise BadInput("The policy has a template. Write it as a plain rule.")

    rules: dict[str, Any] = {}
    for key in sorted(parsed["staticPolicies"], key=lambda key: (len(key), key)):  # As written.
        rule = parsed["staticPolicies"][key]
        name = rule.get("annotations", {}).get("id")
        if not name or name in rules:
            message = (
                f"Two rules have the id {to_one_line(name, 80)}" if name else "A rule has no id"
            )
            raise BadInput(f'{message}. Start each with its own line like: @id("payments")')
        rules[name] = rule
    return rules


def _check_size(text: str) -> None:
    for statement in re.sub(r'"(?:\\.|[^"\\])*+"?|//.*', "", text).split(";"):
        tokens = re.findall(r"\w+|[^\w\s,]", statement)
        steps = ((token in "([{" or token == "if") - (token in ")]}") for token in tokens)
        if len(tokens) > _MAX_TOKENS or max(accumulate(steps), default=0) > _MAX_DEPTH:
            raise BadInput(
                f"A rule is over the limit of {_MAX_TOKENS} tokens, or of {_MAX_DEPTH} levels. "
                "Split it."
            )


def _serialize(rules: dict[str, Any]) -> str:
    whole = {"staticPolicies": rules, "templates": {}, "templateLinks": []}
    return cedarpy.policies_from_json_str(json.dumps(whole))
