"""`purrallel access`: letting a colleague in and out."""

from tests.support.cli import Cli
from tests.support.repos import FIX, Repo


def test_a_colleague_is_let_into_one_project_and_out_again(cli, tmp_path):
    cli.run(FIX).expect(0)
    cli("access", "grant", "colleague", "member", "--repo", ".").expect(0)
    issued = cli("access", "token", "colleague", "--lifetime", "1h", "--json").expect(0).json
    colleague = Cli(cli.cwd, PURRALLEL_TOKEN=issued["token"])

    colleague.run(FIX).expect(0)
    other = Repo.create(tmp_path / "other", {"a": ""})
    assert "lacks" in colleague.run("true", "--repo", other.path).expect(2).err
    assert issued["token"] not in cli("access").expect(0).out

    cli("access", "revoke", issued["id"]).expect(0)
    assert "was revoked" in colleague("status").expect(2).err
