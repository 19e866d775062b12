"""Tools and webhooks: does each effect happen once, and is what is not known left unknown?"""

import re

import pytest


@pytest.mark.slow
def test_the_demo_shows_one_proposal_three_ways(stack):
    output = stack("demo", "effects").expect(0).out
    digest = "28533326d0be4e57a39d65226935b80e21dbd0b6e130a3e5cd83bc3f7abca2ba"

    assert len(set(re.findall(r"proposal +(\w{64})", output))) == 1
    assert re.findall(r"caller +(\w+)\n", output) == ["unknown", "done", "unknown"]
    assert re.findall(r"observer +(\w+) in both", output) == ["absent", "present", "present"]
    assert output.count(f"13 bytes, with the SHA-256 {digest}") == 2
    assert re.findall(r"executions: (\d)", output) == ["0", "1", "1"]
