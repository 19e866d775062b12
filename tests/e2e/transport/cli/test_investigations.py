"""Investigations from end to end, on the demo's example service."""

import re
from pathlib import Path

import pytest

from tests.support.cli import Cli


@pytest.mark.slow
def test_the_demo_confirms_one_hypothesis_and_refutes_another(stack):
    output = stack("demo", "investigation").expect(0).out
    repo = Path(re.search(r"its source is in (\S+)\.", output)[1])
    name = re.search(r"--authorisation (\S+)", output)[1]
    report = stack("report", "--authorisation", name, "--json").expect(0).json
    (isolation, confirmed), (_, refuted) = report["conclusions"].items()

    assert (confirmed, refuted, output.count("Delivered: ")) == ("confirmed", "refuted", 2)
    assert "asked for /invoices/1, /invoices/2, /version, and nothing else" in output
    assert f"/admin: {name} does not cover that path" in report["report"]
    assert '{"customer": "Birch Cycles", "total": 340}' in report["report"]
    assert report["report"] == (repo / "report.md").read_text()

    verified = stack("verify", isolation, "--json").expect(0).json
    assert verified["attempts"][0]["validation"]["reproduced"]["runs"] == 2
    committed = Cli(repo, ["git"])("show", f"{verified['branch']}:findings/{isolation}/report.md")
    assert committed.expect(0).out.startswith(f"# Confirmed: {isolation}")
    assert "stays on its branch" in stack("merge", isolation).expect(2).err
