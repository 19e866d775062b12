"""Extracting, from a run's failure messages, what each failed test could not find or reach.

This reads only text. The validator decides whether the code or the environment is the cause.
"""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import islice

from purrallel.support.symptoms import Symptom, SymptomKind
from purrallel.support.text import to_one_line

_MAX_SYMPTOM_COUNT, _MAX_MESSAGE_COUNT, _MAX_LINE_LENGTH = 50, 2000, 1500
_VARIABLE = r"\b([A-Z][A-Z0-9_]{2,80})\b"
_UNSET = r"(?i:not set|unset|be set|required|missing|undefined|not defined|not found|unbound)"

# A pattern's first group that matched is the symptom's subject.
_PATTERNS = {
    SymptomKind.MODULE: (
        r"No module named '?([\w.]+)",
        r"cannot import name '\w+' from '([\w.]+)' \(\S*(?:site|dist)-packages/",
        r"Cannot find (?:module|package) ['\"]([^'\"]+)['\"]",
        r"Failed to (?:resolve (?:import|entry for package)|load url) \"?([^\s\"]+)",
        r"(?:no required module provides|cannot find module providing) package ([^\s;:]+)",
        r"missing go\.sum entry for module providing package ([^\s;:]+)",
        r"no matching package named `([^`]+)`|can't find crate for `([^`]+)`",
        r"cannot load such file -- ([^\s(]+)|Can't locate (\S+)\.pm in @INC",
        r"fatal error: '?([\w/.+-]+)\.h(?:pp)?(?:: No such file|' file not found)",
        r"(?:^|[\s:])(lib[\w.+-]+): cannot open shared object file",
        r"No matching distribution found for ([\w.-]+)",
        r"Could not (?:resolve|find) (?:artifact )?([\w.-]+:[\w.-]+):",
    ),
    SymptomKind.NETWORK: (
        r"\[Errno (?:111|101|113|99|-2|-3)\]|Error (?:111|-2|-3) connecting|\bgaierror: ",
        r"(?:connect|getaddrinfo) (?:ECONNREFUSED|ENETUNREACH|EHOSTUNREACH|ENOTFOUND|EAI_AGAIN)",
        r"(?i:[:(-] ?(?:connection refused|network is unreachable|no such host))",
        r"Connection refused \(os error|kind: ConnectionRefused|\[ECONNREFUSED\]|'ECONNREFUSED',",
        r"failure in name resolution|Name or service not known|failed to lookup address",
        r"java\.net\.(?:Connect|UnknownHost)Exception|curl: \([67]\)|Could not resolve host",
        r"TypeError: fetch failed|All connection attempts failed|could not translate host name",
        r"Is the server running (?:locally|on that host)|Can't connect to (?:local )?MySQL server",
        r"Cannot connect to the Docker daemon|module lookup disabled by GOPROXY",
    ),
    SymptomKind.PROGRAM: (
        r"sh: (?:(?:line )?\d+: )?([\w./+-]+): (?:command )?not found",
        r": (?:line )?\d+: ([\w./+-]+): (?:command )?not found$",
        r"\bspawn(?:Sync)? (\S+) ENOENT|exec: \"([^\"]+)\": executable file not found",
        r"Cannot run program \"([^\"]+)\"|\benv: \W([\w.+-]+)\W: No such file",
        r"^make(?:\[\d+\])?: ([\w.+-]+): (?:No such file|Command not found)",
    ),
    SymptomKind.VARIABLE: (
        rf"KeyError: '{_VARIABLE}'|key not found: \"{_VARIABLE}\"",
        rf"{_VARIABLE}\W{{1,4}}(?:[a-z]+ ){{0,4}}{_UNSET}",
        rf"(?i:missing|unset|set(?: the)?)\W{{1,3}}(?:[a-z]+\W{{1,3}}){{0,3}}{_VARIABLE}",
    ),
    SymptomKind.FILE: (
        r"No such file or directory: '([^']+)'|ENOENT: no such file or directory, \w+ '([^']+)'",
        r"(?<!\S)([^\s:]+)(?:: [Nn]o such file| \(No such file)|cannot open ([^\s:]+): No such",
    ),
}
NAME_LOOKUP = "name lookup"
_NETWORK_SUBJECTS = {
    "postgres": r"(?i)postgres|psycopg|asyncpg|\b5432\b",
    "redis": r"(?i)redis|\b6379\b",
    NAME_LOOKUP: r"(?i)resol|lookup|getaddrinfo|gaierror|UnknownHost|not known|unreachable",
}
# These assertions fail because of the environment itself, so they are read even in comparisons.
_ASSERTED_PATTERNS = {
    SymptomKind.VARIABLE: (
        rf"None = .{{0,80}}\bget(?:env)?\b.{{0,300}}?\('{_VARIABLE}'\)",
        rf"assert\S*[ (]+(?:process\.env\.|os\.environ\.get\(['\"]|os\.getenv\(['\"]){_VARIABLE}",
        rf"assert '{_VARIABLE}' in environ\(",
    ),
    SymptomKind.PROGRAM: (r"None = .{0,20}\bwhich\b.{0,40}?\('([\w.+-]+)'\)",),
}
# An error's text in a comparison is a test's data.
_COMPARISON = re.compile(
    r"(?i:assert)\w*\b.*(?:==|!=| in )|^\s*(?:E\s+)?[-+?>] |^\s*>? ?\d+ \|"
    r"|(?i:\b(?:expected(?! no error| nil)|want(?! nil)|actual|received:|left:|right:))"
    r"|DID NOT RAISE|Regex pattern|^\s*(?:E\s+)?Input: "
)
_ASSERTION = re.compile(r"(?i:assert)|\bexpect\(|\b[Ee]xpected\b|\bwant\b|DID NOT RAISE")
_CODE_DEFECT = re.compile(
    r"\b(?:Syntax|Indentation|Tab|Name|UnboundLocal|Attribute|Type|Value|Index|Key|Lookup|Import"
    r"|ZeroDivision|Overflow|Recursion|Reference|Range|Unicode\w+)Error\b|StopIteration|Failed: "
    r"|(?i:not ?(?:yet )?implemented|unimplemented|\btodo\b|timed? ?out)|\bpanic|\bundefined\b"
    r"|\.\w+:\d+:\d+: |_test\.go:\d+: |error(?:\[E\d+\]| TS\d+)|\bjava\.lang\."
)
_ERROR_LINE = re.compile(r"\b[\w.]*(?:Error|Exception)\b.*")


def find_symptoms(messages: Mapping[str, str], output: str) -> tuple[Symptom, ...]:
    """`messages` maps each failed test, or a check that failed as a whole, to its runner's message.

    `output` is searched on behalf of the tests whose message gives no cause.
    """
    groups: dict[tuple[SymptomKind, str], tuple[str, list[str]]] = {}
    unexplained_tests = []
    for test, message in islice(messages.items(), _MAX_MESSAGE_COUNT):
        matches = list(_match_lines(message))
        if not matches and "assert None" in message:  # Only pytest's output says what was None.
            unexplained_tests.append(test)
        elif not (matches or _ASSERTION.search(message) or _CODE_DEFECT.search(message)):
            unexplained_tests.append(test)
            errors = _ERROR_LINE.findall(message[-_MAX_LINE_LENGTH:])
            matches = [(SymptomKind.UNRECOGNIZED, error, error) for error in errors[-1:]]
        for kind, subject, line in matches:
            groups.setdefault((kind, subject), (line, []))[1].append(test)
    symptoms = [_create_symptom(*key, line, tests) for key, (line, tests) in groups.items()]

    for kind, subject, line in _match_lines(output) if unexplained_tests else ():
        # Tests that pass often log a refused connection that they provoked.
        is_noise = kind is SymptomKind.NETWORK and "AssertionError" in output
        if (kind, subject) not in groups and not is_noise:
            groups[kind, subject] = (line, unexplained_tests)
            symptoms.append(_create_symptom(kind, subject, line, unexplained_tests, is_shared=True))
    symptoms.sort(key=lambda symptom: symptom.kind is SymptomKind.UNRECOGNIZED)
    return tuple(symptoms[:_MAX_SYMPTOM_COUNT])


def _create_symptom(
    kind: SymptomKind, subject: str, line: str, tests: list[str], is_shared: bool = False
) -> Symptom:
    message = to_one_line(
        re.sub(r"^(?:[E#>+]\s+|[^:]+:\d+: (?=[\w.]*(?:Error|error)))+", "", line.strip()),
        _MAX_LINE_LENGTH,
    )
    if len(message) > 240:  # A wrapped error has its type first and its cause last.
        message = f"{message[:120]} … {message[-120:]}"
    return Symptom(
        kind=kind,
        subject=to_one_line(subject, 300),
        message=message,
        tests=tuple(dict.fromkeys(tests)),
        is_shared=is_shared,
    )


def _match_lines(text: str) -> Iterator[tuple[SymptomKind, str, str]]:
    """Yield the kind, the subject and the line of each symptom in `text`."""
    for line in (line[:_MAX_LINE_LENGTH] for line in text.splitlines()):
        if match := _match_line(line):
            kind, subject = match
            # Python reports a missing program and a missing file in the same words.
            is_program = kind is SymptomKind.FILE and "subprocess" in text and "." not in subject
            yield SymptomKind.PROGRAM if is_program else kind, subject, line


@lru_cache(maxsize=1024)  # The failures of one run share most of their lines.
def _match_line(line: str) -> tuple[SymptomKind, str] | None:
    table = {} if _COMPARISON.search(line) else _PATTERNS
    for kind, patterns in (*table.items(), *_ASSERTED_PATTERNS.items()):
        if match := next(filter(None, (re.search(pattern, line) for pattern in patterns)), None):
            if kind is SymptomKind.NETWORK:
                names = (name for name, text in _NETWORK_SUBJECTS.items() if re.search(text, line))
                return kind, next(names, "")
            return kind, next(filter(None, match.groups()), "")
    return None
