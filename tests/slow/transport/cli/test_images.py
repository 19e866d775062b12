"""A goal that names an image, from the command line to a branch."""

import tomlkit

from tests.support.programs import podman
from tests.support.repos import FIX

CHECK = "/opt/image/bin/python3 -c 'import bills; assert sum(bills.split(100, 3)) == 100'"


def test_a_goal_is_delivered_by_programs_that_only_its_image_has(isolated_stack, repo, tmp_path):
    engine, image = podman.get_shared_podman()
    isolated_stack.variables["PURRALLEL_OCI_ENGINE"] = str(engine.program)
    repo.script("my-agent", FIX)
    goal = {
        "objective": "fix the rounding bug",
        "repo": str(repo.path),
        "image": image,
        "checks": [CHECK],
        "agent_cmds": ["only-in-the-image && ./my-agent"],
        "attempts": 1,
    }
    (tmp_path / "goal.toml").write_text(tomlkit.dumps(goal))
    result = isolated_stack("submit", tmp_path / "goal.toml", "--json").expect(0)

    assert (result.json["state"], result.json["evidence"]) == ("delivered", "proved")
    assert repo.changed(result.json["branch"]) == ["bills.py"]
    assert engine.containers() == []
    assert f"engine for images: {engine.program}" in isolated_stack("doctor").expect(0).out
