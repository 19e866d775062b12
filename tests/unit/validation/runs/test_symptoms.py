"""Reading what a failed test lacked from the messages of many runners and languages."""

import pytest

from purrallel.validation.diagnosis.symptoms import find_symptoms

SYMPTOMS = {
    "E   ModuleNotFoundError: No module named 'yaml'": ("module", "yaml"),
    "ImportError: cannot import name 'X' from 'lib' (/v/site-packages/lib.py)": ("module", "lib"),
    "Error: Cannot find module '@scope/name'": ("module", "@scope/name"),
    'Error: Failed to resolve import "vue" from "a.js"': ("module", "vue"),
    "a.go:4:2: no required module provides package a.io/b; to add it:": ("module", "a.io/b"),
    "cannot load such file -- pg (LoadError)": ("module", "pg"),
    "a.c:1:10: fatal error: zlib.h: No such file or directory": ("module", "zlib"),
    "ImportError: libGL.so.1: cannot open shared object file": ("module", "libGL.so.1"),
    "URLError: <urlopen error [Errno 111] Connection refused>": ("network", ""),
    "gaierror: [Errno -3] Temporary failure in name resolution": ("network", "name lookup"),
    "Error: connect ECONNREFUSED 127.0.0.1:8080": ("network", ""),
    "a_test.go:9: dial tcp 127.0.0.1:8080: connect: connection refused": ("network", ""),
    'Os { code: 111, kind: ConnectionRefused, message: "Connection refused" }': ("network", ""),
    "java.net.ConnectException": ("network", ""),
    "/bin/sh: 1: pandoc: not found": ("program", "pandoc"),
    "./run: line 3: pandoc: command not found": ("program", "pandoc"),
    "Error: spawnSync pandoc ENOENT": ("program", "pandoc"),
    'exec: "pandoc": executable file not found in $PATH': ("program", "pandoc"),
    "subprocess.py:9: [Errno 2] No such file or directory: 'pandoc'": ("program", "pandoc"),
    "KeyError: 'API_URL'": ("variable", "API_URL"),
    "AssertionError: API_URL must be set": ("variable", "API_URL"),
    "Error: Missing required environment variable: API_URL": ("variable", "API_URL"),
    "./run: 2: API_URL: parameter not set": ("variable", "API_URL"),
    "assert None == 'x'\n +  where None = get('API_URL')": ("variable", "API_URL"),
    "FileNotFoundError: [Errno 2] No such file or directory: '.env'": ("file", ".env"),
    "Error: ENOENT: no such file or directory, open 'a.json'": ("file", "a.json"),
    "a_test.go:9: open a.json: no such file or directory": ("file", "a.json"),
    "RuntimeError: no license": ("unrecognized", "RuntimeError: no license"),
}
CODE_DEFECTS = [
    "assert 99 == 100",
    "AssertionError: assert 'ok' == '[Errno 111] Connection refused'",
    "Expected: \"Cannot find module 'x'\"\nReceived: undefined",
    'a_test.go:9: got "", want "connect: connection refused"',
    "ImportError: cannot import name 'split' from 'bills' (/project/bills.py)",
    "TypeError: split is not a function",
    "NotImplementedError",
    "./a_test.go:9:2: undefined: Split",
]


@pytest.mark.parametrize(("message", "expected"), SYMPTOMS.items())
def test_a_message_gives_the_kind_and_subject(message, expected):
    symptoms = find_symptoms({"test": message}, "")

    assert [(symptom.kind, symptom.subject) for symptom in symptoms] == [expected]


@pytest.mark.parametrize("message", CODE_DEFECTS)
def test_a_defect_is_no_symptom_whatever_other_tests_logged(message):
    assert find_symptoms({"test": message}, "Error: connect ECONNREFUSED 127.0.0.1:1") == ()


def test_the_output_explains_only_the_failures_that_have_no_cause_of_their_own():
    messages = {"a.test.js": "test failed", "b.test.js::sums": "AssertionError: 1 == 2"}

    (symptom,) = find_symptoms(messages, "Error: Cannot find module 'left-pad'")

    assert (symptom.subject, symptom.tests, symptom.is_shared) == ("left-pad", ("a.test.js",), True)
