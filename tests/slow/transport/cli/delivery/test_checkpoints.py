"""`verify --rerun` runs a checkpoint's checks again."""

from tests.support.repos import FIX


def test_a_rerun_agrees_until_a_test_comes_out_differently(cli, repo):
    test = "import os\ndef test_it():\n    assert os.path.exists('node_modules/left-pad')\n"
    repo.commit({"tests/test_outside.py": test, ".gitignore": "node_modules\n"})
    repo.write({"node_modules/left-pad": ""})
    goal = cli.run(FIX).expect(0).goal
    assert "every test had the same outcome" in cli("verify", goal, "--rerun").expect(0).out

    (repo.path / "node_modules/left-pad").unlink()
    stderr = cli("verify", goal, "--rerun").expect(1).err
    assert "test_it in the regression run: was passed, and is now failed" in stderr
