import json

import pytest

from purrallel.agents.adapters import ADAPTERS
from purrallel.agents.project_settings import filter_settings

DENY = {"permissions": {"deny": ["Read(.env)"]}}


@pytest.mark.parametrize(
    ("agent", "text", "expected"),
    [
        ("claude", '{"permissions": {"ask": ["Bash"], "deny": ["Read(.env)"]}}', DENY),
        ("claude", '{"env": {"https_proxy": "x", "CI": "1"}}', {"env": {"CI": "1"}}),
        ("claude", '{"apiKeyHelper": "x", "sandbox": {"enabled": true}, "new": 1}', {}),
        ("claude", "[1]", {}),
        ("claude", "[" * 100_000, {}),
        (
            "gemini",
            '{"tools": {"sandbox": true, /**/ "exclude": ["//"],}}',
            {"tools": {"exclude": ["//"]}},
        ),
        ("gemini", '{"mcpServers": {"purrallel": {"command": "x"}}}', {}),
    ],
    ids=range(7),
)
def test_only_harmless_settings_hold(agent, text, expected):
    name, pattern = next(iter(ADAPTERS[agent].settings.items()))

    filtered, dropped = filter_settings(name, text.encode(), pattern)

    assert (json.loads(filtered), bool(dropped)) == (expected, True)
