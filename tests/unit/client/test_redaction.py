"""The redactor, on texts, models and streams. Every secret here is a dummy."""

import json
import random

import pytest

from purrallel import GoalSpec
from purrallel.client.submission.extras import read_extras
from purrallel.client.submission.preparation import prepare
from purrallel.git.checkout import Checkout
from purrallel.support.redaction import Redactor, redact

TOKEN = "Zq7" * 14
KEY_LINE = "MIIEdummy0Key1Body2" * 3
KNOWN = ["correct horse battery", "pässwörd-ü", "first line of it\nsecond line of it"]


def build_pem(line_format="{}\n", fields=()):
    lines = ["-----BEGIN RSA PRIVATE KEY-----", *fields, *[KEY_LINE] * 12, "Zq7Zq7=="]
    return "".join(map(line_format.format, [*lines, "-----END RSA PRIVATE KEY-----"]))


SECRET_TEXTS = [
    *KNOWN,
    f"Authorization: Bearer {TOKEN}",
    f"authorization: bearer {TOKEN}",
    f"Authorization: Basic {TOKEN}",
    f"\x1b[31msk-ant-{TOKEN}\x1b[0m",
    f"sk_live_{TOKEN}",
    f"aws_secret_access_key = {TOKEN[:40]}",
    f"postgres://app:{TOKEN}@db/shop",
    json.dumps(f"line\nghp_{TOKEN}"),
    json.dumps({"private_key": build_pem(), "id": TOKEN.replace("Z", "y")}),
    build_pem(),
    build_pem("{}\r\n"),
    build_pem("12:00:01 INFO [app] {}\n"),
    build_pem('    "{}\\n"\n'),
    build_pem(fields=["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0011", ""]),
    f"-----BEGIN PRIVATE KEY-----\n{KEY_LINE}\n{KEY_LINE}",
]
PLAIN_TEXTS = [
    "3 passed in 0.1s",
    "héllo ✓",
    ".sk-fading-circle-with-a-long-name {}",
    "see http://localhost:8080/a@b",
    '{"url":"http://a:1","email":"b@c"}',
    "Bearer token",
]


def assert_no_secret(text):
    for fragment in ("Zq7", "dummy", "horse", "wörd", "line of it"):
        assert fragment not in text


def redact_chunks(chunks):
    output = bytearray()
    redactor = Redactor(KNOWN, output.extend)
    for chunk in chunks:
        redactor.write(chunk)
    redactor.close()
    assert_no_secret(redactor.tail)
    return output.decode(errors="surrogateescape")


def split_randomly(data, generator, max_size):
    start = 0
    while start < len(data):
        yield data[start : (start := start + generator.randint(1, max_size))]


@pytest.mark.parametrize("text", SECRET_TEXTS, ids=range(len(SECRET_TEXTS)))
def test_secret_is_redacted_when_written_byte_by_byte_without_a_final_newline(text):
    output = redact_chunks(bytes([byte]) for byte in text.encode())

    assert_no_secret(output)
    assert output == redact(text, KNOWN) == redact(output, KNOWN)


@pytest.mark.parametrize("seed", range(40))
def test_stream_output_is_independent_of_chunk_boundaries(seed):
    generator = random.Random(seed)
    pieces = [*SECRET_TEXTS, *PLAIN_TEXTS * 2, "-----BEGIN PRIVATE KEY-----", "\udcff", ". " * 300]
    separators = ["\n", " ", "\r", "\r\n"]
    text = "".join(
        piece + generator.choice(separators) for piece in generator.choices(pieces, k=12)
    )
    data = text.encode(errors="surrogateescape")

    output = redact_chunks(split_randomly(data, generator, generator.choice([20, 200, 2000])))

    assert output == redact(text, KNOWN)
    assert_no_secret(output)


def test_long_line_is_emitted_in_parts_that_split_no_secret():
    text = f"Bearer {TOKEN} {KNOWN[0]} " * 20_000

    output = redact_chunks(split_randomly(text.encode(), random.Random(1), 65_536))

    assert output == "Bearer [redacted] [redacted] " * 20_000


def test_plain_text_is_unchanged_and_complete_lines_are_emitted_at_once():
    text, output = "\n".join([*PLAIN_TEXTS, build_pem()]), bytearray()

    Redactor(KNOWN, output.extend).write(text.encode())

    assert output.decode() == "\n".join([*PLAIN_TEXTS, "[redacted]\n"])


def test_redacted_json_stays_valid():
    event = {"key": build_pem(), "header": 'x = "-----BEGIN PRIVATE KEY-----"', "id": TOKEN}

    assert json.loads(redact(json.dumps(event))) == {
        "key": "[redacted]\n",
        "header": 'x = "[redacted]"',
        "id": TOKEN,
    }


def test_key_that_is_not_in_the_shell_is_redacted_from_prose_with_a_notice(repo, tmp_path):
    prose, check = f"Use sk-ant-{TOKEN}", "true postgres://app:app@localhost/test"
    fields = {"objective": prose, "message": prose, "checks": check, "agent_cmds": "true"}
    fields |= {"repo": repo.path, "tasks": [{"id": "a", "objective": prose, "checks": check}]}
    notices = []

    resolved_spec = prepare(GoalSpec.parse(fields), tmp_path, notices.append).terms

    assert_no_secret(resolved_spec.model_dump_json())
    assert (resolved_spec.objective, resolved_spec.checks) == ("Use [redacted]", (check,))
    assert any("secret was taken out of the goal's text" in notice for notice in notices)


@pytest.mark.parametrize(
    ("setting", "secret"),
    [
        ("SMTP_PWD=plainwords", "plainwords"),
        ("DB_PW=plainwords", "plainwords"),
        ("BASIC_AUTH=plain:words", "plain:words"),
        ("ANYTHING=9f8e7d6c5b4a3210", "9f8e7d6c5b4a3210"),
        (f"AWS_SECRET_ACCESS_KEY=/{TOKEN}", f"/{TOKEN}"),
        ("DATABASE_URL=postgres://app:plainwords@db/shop", "plainwords"),
        ("API_URL=https://example.com/v1?api_key=plainwords", "plainwords"),
        (f"SENTRY_DSN=https://{TOKEN}@example.com/1", TOKEN),
        (f"ALERTS=https://example.com/hooks/{TOKEN}", TOKEN),
        ("API_URL=http://localhost:8080", None),
        ("TOKEN_URL=https://auth.example.com/oauth2/token", None),
        ("DATABASE_URL=postgres://postgres:postgres@localhost:5432/shop", None),
        ("APP_NAME='My Little Shop'", None),
        ("DEFAULT_LOCATION=eu-central-1", None),
        ("LLM=claude-sonnet-4-5-20250929", None),
        ("AUTHOR=jane@example.com", None),
        ("SSH_KEY=/home/jane/.ssh/id_ed25519", None),
        ("POSTGRES_PASSWORD=postgres", None),
    ],
)
def test_copied_value_is_classified_by_its_name_and_format(repo, setting, secret):
    repo.write({".env": f"{setting}\n"})

    extras = read_extras([], [".env"], Checkout.discover(repo.path), "HEAD")

    if secret is None:
        assert extras.secrets == {}
    else:
        assert extras.secrets[secret] == f"{setting.partition('=')[0]} from `--copy .env`"
        assert secret in extras.private
