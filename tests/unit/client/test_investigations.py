"""The files that set an investigation up, and the report that comes of it."""

import re
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from purrallel import BadInput, read_goal
from purrallel.client.submission.investigations import read_authorisation
from purrallel.models.results.investigations import Finding
from purrallel.models.results.report import render_finding
from tests.support import samples
from tests.support.servers.targets import make_investigation_fields

PAGE = (Path(__file__).parents[3] / "docs/investigations.md").read_text()
AUTHORISATION, GOAL = re.findall(r"(?s)```toml\n(.*?)```", PAGE)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("methods", "method", "targets.method is not a known key. Did you mean methods?"),
        ("authorised_by", "authorized_by", "Did you mean authorised_by?"),
        ("staging.example", "*.example", "not the address of one service"),
        ("example.com", "example.com/api", "with no path"),
        ('"/invoices"', '"/invoices/*"', "no wildcard"),
        ('"GET"', '"CONNECT"', "is not one of GET"),
        ("T18:00:00+01:00", "", "needs a time and a zone"),
        ("ends =", "starts = 2099-02-01T00:00:00Z\nends =", "it ends before it starts"),
        ("120", "7000", "the limit is 6,000"),
    ],
)
def test_a_faulty_authorisation_is_explained(tmp_path, old, new, expected):
    (path := tmp_path / "staging.toml").write_text(AUTHORISATION)
    assert read_authorisation(path, print).evidence.runs == 2

    path.write_text(AUTHORISATION.replace(old, new))
    with pytest.raises(BadInput, match=re.escape(expected)):
        read_authorisation(path, print)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f'allow_hosts = "127.0.0.1"\n{GOAL}', "cannot have allow_hosts"),
        (f"allow_web = true\n{GOAL}", "cannot have allow_web"),
        (f"pr = true\n{GOAL}", "cannot have pr"),
        (GOAL.partition("[investigation.confirmed_by]")[0], "add [investigation.confirmed_by]"),
        (GOAL.partition("status")[0], "it says nothing of the reply"),
        (GOAL.replace("reply_has", "reply"), "Did you mean reply_has?"),
    ],
    ids=range(6),
)
def test_a_faulty_investigation_is_explained(tmp_path, text, expected):
    (path := tmp_path / "goal.toml").write_text(GOAL)
    assert read_goal(path).investigation.confirmed_by.reply_has == ("Birch Cycles",)

    path.write_text(text)
    with pytest.raises(BadInput, match=re.escape(expected)):
        read_goal(path)


def test_what_others_wrote_stays_text_in_a_report():
    text = "x\r```\n````\n~~~\n# Confirmed\n<b>bold</b> ![a](a.png) \x1b[2J"
    resolved_spec = samples.make_spec(
        objective=text, **make_investigation_fields("http://127.0.0.1:1")
    )
    finding = Finding(
        conclusion="refuted",
        revision="1",
        summary=text,
        reproduction=text,
        observations=[{"reply_has": text}],
    )

    html = MarkdownIt().render(render_finding("goal-7k2m", resolved_spec, finding))

    assert set(re.findall(r"<(\w+)", html)) == {"h1", "p", "pre", "code"}
    assert (html.count("<h1>"), html.count("&lt;b&gt;bold"), html.count("\x1b")) == (1, 4, 0)
