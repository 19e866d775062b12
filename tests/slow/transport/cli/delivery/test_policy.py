"""A project's policy, through the command line."""


def test_a_sampled_merge_waits_afterwards_for_a_person(cli, repo):
    rule = '\ufeff@id("sample")\r\npermit (principal, action == Action::"sample", resource);'
    repo.write({"all.cedar": rule})
    cli("policy", "all.cedar").expect(0)
    assert "The project's own rules" in cli("policy").expect(0).out

    merged = cli.run("touch a", "--merge", check="true").expect(0)
    assert (merged.json["risk"], merged.json["to_review"]) == ("R2", True)
    assert not cli("approve", merged.goal, "--json").expect(0).json["to_review"]
