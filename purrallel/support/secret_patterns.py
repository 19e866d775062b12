"""The formats of secrets. The redactor and the validator's secret scan share this one list."""

import re
from collections.abc import Iterator
from typing import NamedTuple

SECRET_NAME = re.compile(
    r"(?i)key(?!board|word|cloak|space)|token|secret|pass(?!enger|port|ive|through)|pwd|credential"
    r"|auth(?!or(?!i[sz]))|cookie|signature|salt|pepper|private|(?<![a-z])(?:pw|pat|psk)(?![a-z])"
)
"""Matches in the name of a variable or header that holds a secret."""


class SecretPattern(NamedTuple):
    kind: str
    markers: tuple[str, ...]
    """Each match contains one of these. Without one in the text, `regex` is not even compiled."""
    regex: str
    """If it has a group `secret`, only that is the secret. It must not match a line break or an
    unescaped quote inside the secret, so that a line of JSON stays valid."""
    is_conclusive: bool = True
    """False if ordinary source code also matches. Such a match is redacted, but holds no change."""

    def find_matches(self, text: str) -> Iterator[re.Match[str]]:
        if any(marker in text for marker in self.markers):
            yield from re.finditer(self.regex, text, re.ASCII)


# The start of a token, also after an escape: `\n` in JSON, an ANSI color, or `%3D` in a URL.
_TOKEN_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=[\[;]\dm)|(?<=[\[;]\d\dm)|(?<=%[0-9A-F]{2}))"

_KEY_MARKERS = ("PRIVATE KEY", "Private-Lines: ")
_KEY_HEADER = r"(?:-{4,5} ?BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}|Private-Lines: \d+)"
_KEY_FOOTER = r"-{4,5} ?END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_SHORT_KEY_LINE = r"[A-Za-z0-9+/=]{1,19}"
_LITERAL_BREAK = r'"[ ,+]{0,3}\r?\n[ \t+]{0,40}"'  # Between two string literals in source code.
# What lies between two lines of a key: a diff's or a logger's prefix, or the `Proc-Type` fields.
_KEY_GAP = (
    r'(?:(?!----)(?:\\[\s\S]|[^"\\])){0,100}?'
    rf"(?:{_LITERAL_BREAK}(?:{_SHORT_KEY_LINE}(?:\\n)?{_LITERAL_BREAK})?)?"
)
_KEY_BODY = (
    rf"(?:{_KEY_GAP}[A-Za-z0-9+/=]{{20,4096}}){{0,400}}"
    rf"(?:{_KEY_GAP}{_KEY_FOOTER}|\r?\n{_SHORT_KEY_LINE}(?![^\r\n]))?"
)
_KEY_BODY_START = r"""\r?\n[ \t]*\S|(?:\s|\\[rn]|["'+,]){1,60}[A-Za-z0-9+/]{16}"""

PRIVATE_KEY = SecretPattern("Private Key", _KEY_MARKERS, _KEY_HEADER + _KEY_BODY, False)
"""The only format that spans lines."""
PRIVATE_KEY_LOOKAHEAD = 512
"""The number of characters after a match of `PRIVATE_KEY` that can extend it."""


def _build_token_pattern(kind: str, prefixes: str, suffix: str) -> SecretPattern:
    """Return the pattern of a token that starts with one of the space-separated `prefixes`."""
    markers = tuple(prefixes.split())
    alternatives = "|".join(map(re.escape, markers))
    return SecretPattern(kind, markers, f"{_TOKEN_START}(?:{alternatives}){suffix}")


SECRET_PATTERNS = (
    PRIVATE_KEY,
    SecretPattern("Private Key", _KEY_MARKERS, f"{_KEY_HEADER}(?={_KEY_BODY_START}){_KEY_BODY}"),
    _build_token_pattern("Anthropic API Key", "sk-ant-", r"[\w-]{20,}"),
    _build_token_pattern("OpenAI API Key", "sk-proj- sk-svcacct- sk-admin-", r"[\w-]{20,}"),
    _build_token_pattern("OpenAI API Key", "sk-", r"[A-Za-z0-9]{40,}"),
    _build_token_pattern("OpenRouter API Key", "sk-or-v1-", r"\w{40,}"),
    _build_token_pattern("Google API Key", "AIza", r"[\w-]{30,}"),
    _build_token_pattern("Google OAuth Secret", "GOCSPX- ya29.", r"[\w-]{28,}"),
    _build_token_pattern("Groq API Key", "gsk_", r"[A-Za-z0-9]{40,}"),
    _build_token_pattern("xAI API Key", "xai-", r"[A-Za-z0-9]{40,}"),
    _build_token_pattern("Hugging Face Token", "hf_", r"[A-Za-z0-9]{34,}"),
    _build_token_pattern("Bedrock API Key", "ABSK bedrock-api-key-", r"[A-Za-z0-9+/=]{100,}"),
    _build_token_pattern("AWS Access Key", "AKIA ASIA ABIA ACCA", r"[A-Z0-9]{16}\b"),
    _build_token_pattern("GitHub Token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\w{30,}"),
    _build_token_pattern("GitLab Token", "glpat- glrt- gldt-", r"[\w-]{20,}"),
    _build_token_pattern("npm Token", "npm_", r"[A-Za-z0-9]{30,}"),
    _build_token_pattern("PyPI Token", "pypi-Ag", r"[\w-]{48,}"),
    _build_token_pattern("Purrallel Token", "purr_", r"\w{40,}"),
    _build_token_pattern("SendGrid API Key", "SG.", r"[\w-]{22}\.[\w-]{43}"),
    _build_token_pattern("Slack Token", "xoxa- xoxb- xoxo- xoxp- xoxr- xoxs-", r"\d+-[\w-]+"),
    _build_token_pattern("Slack Webhook", "hooks.slack.com/services/", r"T\w+/B\w+/\w+"),
    _build_token_pattern("Square OAuth Secret", "sq0csp-", r"[\w-]{43}"),
    _build_token_pattern("Stripe Access Key", "sk_live_ rk_live_", r"[A-Za-z0-9]{24,}"),
    _build_token_pattern("Azure Storage Key", "AccountKey=", r"(?P<secret>[\w+/]{86}==)"),
    SecretPattern(
        "AWS Access Key",
        ("aws", "AWS", "Aws"),
        r"(?i)aws[^\r\n]{0,20}?(?:key|pwd?|pass|token)[^\r\n]{0,20}?"
        r"(?<![\w/+])(?P<secret>[A-Za-z0-9/+]{40})(?![\w/+])",
    ),
    SecretPattern("Mailchimp Access Key", ("-us",), r"\b[0-9a-f]{32}-us\d{1,2}\b"),
    SecretPattern(
        "npm Token",
        ("_authToken", "NPM_TOKEN"),
        r"(?:_authToken|NPM_TOKEN)[^\w\r\n]{1,5}(?:NpmToken\.)?(?P<secret>[a-f0-9-]{36})",
    ),
    SecretPattern(
        "API Key",
        ("sk-", "xox", "pypi-", "npm_"),
        # The lookahead excludes a CSS class such as `sk-fading-circle-with-a-long-name`.
        rf"{_TOKEN_START}(?:sk-(?![a-z]{{1,12}}(?:-[a-z]{{1,12}}){{1,9}}(?![\w-]))[\w-]{{20,}}"
        r"|xox[abpr]-[\w-]{10,}|pypi-[\w-]{50,}|npm_\w{30,})",
        is_conclusive=False,
    ),
    SecretPattern(
        "JSON Web Token",
        (".eyJ",),
        rf"{_TOKEN_START}eyJ[\w-]{{10,500}}\.eyJ[\w-]{{10,}}\.[\w-]{{20,}}",
        is_conclusive=False,
    ),
    SecretPattern(
        "Bearer Token",
        ("earer", "EARER"),
        r"(?i)bearer[ \t]{1,8}(?P<secret>[\w.~+/=-]{20,})",
        is_conclusive=False,
    ),
    SecretPattern(
        "Authorization Header",
        ("uthorization", "UTHORIZATION"),
        r"""(?i)authorization[\\"' ]{0,4}[:=][\\"' ]{0,4}(?:bearer|basic|token) """
        r"(?P<secret>[\w.~+/=-]{8,})",
        is_conclusive=False,
    ),
    SecretPattern(
        "Password in a URL",
        ("://",),
        r'://[^\s/:@"]{0,200}:(?P<secret>[^\s/@"]{1,500})(?=@)',
        is_conclusive=False,
    ),
)


def find_conclusive_matches(text: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Yield the kind and the match of each secret in `text` whose format leaves no doubt."""
    for pattern in SECRET_PATTERNS:
        if pattern.is_conclusive:
            yield from ((pattern.kind, match) for match in pattern.find_matches(text))
