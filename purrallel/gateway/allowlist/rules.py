"""The rules that describe a request body, and the filter that removes whatever no rule allows.

A rule returns the allowed part of a value, or raises `DisallowedError`. The nearest enclosing
field or list element is then removed. For a `Required` field, its whole object is removed.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from purrallel.gateway.wires.wire import Json
from purrallel.models.agents import ALLOWED_FEATURES_VARIABLE

REMOVAL_NOTICE = "[Purrallel's gateway removed content that this goal does not allow.]"
_DATE_SUFFIX = re.compile(r"[_-]\d{4}[_-]?\d\d[_-]?\d\d$")


class DisallowedError(Exception):
    """The message names the feature, and the setting that allows it."""


@dataclass
class RequestFilter:
    """One request's permissions, and what was removed from it."""

    allow_web: bool
    allowed_features: Collection[str]
    """Names that no rule lists, and that the user allows."""
    removals: list[str] = field(default_factory=list)

    def require_web(self, description: str) -> None:
        if not self.allow_web:
            raise DisallowedError(f"{description}, without --allow-web")

    def require_feature(self, category: str, name: str) -> None:
        if name not in self.allowed_features:
            name = name[:60]
            raise DisallowedError(f"{category} {name}, without {ALLOWED_FEATURES_VARIABLE}={name}")


type Rule = Callable[[Any, RequestFilter], Any]


def allow_data(value: object, _request: RequestFilter) -> object:
    """Allow any value that the provider does not act on, such as a tool call's arguments."""
    return value


def require_web(description: str) -> Rule:
    def apply(value: object, request: RequestFilter) -> object:
        request.require_web(description)
        return value

    return apply


def require_data_url(value: object, request: RequestFilter) -> object:
    if not (isinstance(value, str) and value.startswith("data:")):
        request.require_web("content given by URL")
    return value


def require_inline_data(value: object, request: RequestFilter) -> object:
    """Allow base64 or a data URL. Some compatible servers fetch any other URL in such a field."""
    return (
        value if isinstance(value, str) and ":" not in value else require_data_url(value, request)
    )


REMOTE_FILE = require_web("a file stored with the provider")
REMOTE_URL = require_web("content given by URL")


@dataclass(frozen=True)
class Required:
    """A field without which its object would be invalid, or would mean something else."""

    rule: Rule

    def __call__(self, value: object, request: RequestFilter) -> object:
        return self.rule(value, request)


@dataclass(frozen=True)
class ListOf:
    """A list, or one element in its place. A string is the short form of a list of text blocks."""

    element_rule: Rule
    placeholder: Json | None = None
    """Replaces a removed element, since providers reject a message with no content."""

    def __call__(self, value: object, request: RequestFilter) -> object:
        if isinstance(value, list):
            return self.filter_elements(value, request)
        return self.element_rule(value, request)

    def filter_elements(self, values: list[Any], request: RequestFilter) -> list[Any]:
        elements = []
        for element in values:
            try:
                elements.append(self.element_rule(element, request))
            except DisallowedError as error:
                request.removals.append(str(error))
                if self.placeholder:
                    elements.append(dict(self.placeholder))
        return elements


class Fields:
    """An object, or a list of them, with the fields in `data_fields` and `field_rules` only."""

    def __init__(self, data_fields: str = "", /, **field_rules: Rule) -> None:
        self._rules = dict.fromkeys(data_fields.split(), allow_data) | field_rules

    def normalize_name(self, name: str) -> str:
        return name

    def __call__(self, value: object, request: RequestFilter) -> Any:
        if isinstance(value, list):
            return ListOf(self)(value, request)
        if not isinstance(value, dict):
            return value

        fields: Json = {}
        errors: list[DisallowedError] = []
        for original_name, field_value in value.items():
            name = self.normalize_name(original_name)
            rule = self._rules.get(name)
            if field_value is None:  # SDKs send null for an unset field.
                if rule:
                    fields[name] = None
                continue
            try:
                if rule is None:
                    request.require_feature("the request field", name)
                fields[name] = (rule or allow_data)(field_value, request)
            except DisallowedError as error:
                if isinstance(rule, Required):
                    raise
                errors.append(error)
        if errors and not fields:
            raise errors[0]
        request.removals += map(str, errors)
        return fields


class Variants:
    """An object whose `type` selects its rule. A date at the end of a type is ignored."""

    def __init__(
        self,
        category: str,
        rules: Mapping[str, Rule],
        *,
        web_types: str = "",
        default_type: str | None = None,
    ) -> None:
        """Each key of `rules` is a list of types. `web_types` are allowed with `--allow-web`."""
        self._category, self._default_type = category, default_type
        self._rules = {name: rule for names, rule in rules.items() for name in names.split()}
        self._web_types = frozenset(web_types.split())

    def __call__(self, value: object, request: RequestFilter) -> object:
        if isinstance(value, list):
            return ListOf(self)(value, request)
        if not isinstance(value, dict):
            return value

        type_name = str(value.get("type") or self._default_type)
        base_name = type_name if type_name in self._rules else strip_date_suffix(type_name)
        if rule := self._rules.get(base_name):
            return rule(value, request)
        if base_name in self._web_types:
            request.require_web(f"{self._category} {type_name}")
        else:
            request.require_feature(self._category, type_name)
        return value


def strip_date_suffix(name: str) -> str:
    return _DATE_SUFFIX.sub("", name)
