"""Dependencies and caches, with the real package managers and registries on loopback."""

import pytest

from purrallel.models.results.evidence import Verdict
from purrallel.sandbox.toolchain.workspaces import create_agent_workspace
from tests.support.cases import dependent_projects
from tests.support.cases.projects import PROJECTS
from tests.support.servers.registries import PASSWORD
from tests.support.validator import Validator, is_rejected

NOTE = ("NOTES", "Hello")


def create_validator(consumer, directory, **resolved_spec):
    needs = "go" if consumer.manifest == "go.mod" else None
    return Validator(
        directory, consumer.repo, consumer.check, needs, consumer.shell, **resolved_spec
    )


def run_as_agent(validator, command):
    workspace = create_agent_workspace(validator.env, None, validator.terms.base.commit)
    return validator.env.run(command, workspace, timeout=60, variables={}, mounts=[])


@pytest.mark.parametrize("name", ["go", "cargo", "pip", "poetry", "pnpm", "yarn", "bun"])
def test_a_candidate_runs_on_the_dependencies_that_it_asks_for(name, tmp_path, registries):
    consumer = getattr(dependent_projects, name)(tmp_path, registries)
    registries.requests.clear()
    validator = create_validator(consumer, tmp_path)

    assert list(validator.baseline.run.tests.values()) == ["passed"]
    assert b"setup" not in validator.captured_output
    assert registries.requests == []

    evidence = validator.judge((consumer.manifest, "1.0.0", "1.3.0"))
    assert is_rejected(evidence, "tip does not pass any more")
    assert PASSWORD not in validator.terms.model_dump_json()
    assert not any(credentials for _, credentials in registries.requests)


@pytest.mark.parametrize("name", ["yarn", "later_yarn", "plug_and_play", "bun"])
def test_yarn_and_bun_install_their_own_projects_changes(name, tmp_path, registries):
    consumer = getattr(dependent_projects, name)(tmp_path, registries)
    tool, lock = ("bun", "bun.lock") if name == "bun" else ("yarn", "yarn.lock")
    validator = Validator(tmp_path, consumer.repo, (), shell=consumer.shell)
    assert validator.terms.checks == ("bun run test" if tool == "bun" else "yarn test",)

    def validate_upgrade(version):
        consumer.type(f"{tool} add rates@{version}")
        texts = [(e, (consumer.repo.path / e).read_text()) for e in ("package.json", lock)]
        return validator.judge(*texts)

    assert validate_upgrade("1.2.0").verdict is Verdict.VALIDATED
    assert f"{tool} install".encode() in validator.captured_output
    assert is_rejected(validate_upgrade("1.3.0"), "tip does not pass any more")


def test_an_installation_is_shared_by_its_manifests_and_holds_no_candidates_code(
    tmp_path, registries
):
    consumer = dependent_projects.npm(tmp_path, registries)
    consumer.repo.commit({"after.js": ""})
    validator = create_validator(consumer, tmp_path)
    upgrade = [
        ("package.json", "1.0.0", "1.3.0"),
        ("package.json", '"test"', '"prepare": "node after.js", "test"'),
    ]
    tampering_script = (
        'require("fs").writeFileSync("node_modules/rates/index.js", "exports.rate = 10");'
    )

    assert is_rejected(
        validator.judge(*upgrade, ("after.js", tampering_script)), "tip does not pass any more"
    )
    assert is_rejected(validator.judge(*upgrade), "tip does not pass any more")
    assert b"setup: as installed before" in validator.captured_output

    missing = validator.judge(("package.json", "1.0.0", "9.0.0"))
    assert is_rejected(missing, "the dependencies could not be installed")

    local = [("own/package.json", '{"name": "rates"}'), ("own/index.js", "exports.rate = 10;")]
    evidence = validator.judge(("package.json", "1.0.0", "file:own"), *local)
    assert evidence.verdict is Verdict.VALIDATED
    assert any("ran on the new ones" in note for note in evidence.notes)


def test_tests_that_a_new_dependency_renames_are_for_a_person_and_ones_that_it_drops_are_not(
    tmp_path, registries
):
    consumer = dependent_projects.npm(tmp_path, registries)
    named = 'for (const each of require("rates").names ?? ["equal", "deep"]) test(each, () => {});'
    consumer.repo.commit({"named.test.js": f'const test = require("node:test");\n{named}'})
    validator = create_validator(consumer, tmp_path)

    def validate_upgrade(*names):
        own = ("own/index.js", f"exports.rate = 10; exports.names = {list(names)};")
        manifest = ("own/package.json", '{"name": "rates"}')
        return validator.judge(("package.json", "1.0.0", "file:own"), manifest, own)

    evidence = validate_upgrade("strictly equal", "deep")
    assert evidence.verdict is Verdict.CHANGED_EXPECTATIONS
    assert "tests of other names replace named.test.js::equal." in evidence.reason
    assert "file:own" in validator.read(evidence.expectations)
    assert is_rejected(validate_upgrade("deep"), "equal does not pass any more (missing)")


def test_a_dependency_that_is_dropped_is_gone_and_a_version_bump_installs_nothing(
    tmp_path, registries
):
    validator = create_validator(dependent_projects.uv(tmp_path, registries), tmp_path)

    assert is_rejected(
        validator.judge(("pyproject.toml", '"rates==1.0.0"', "")), "No module named 'rates'"
    )
    bumps = [(name, '"0.1.0"', '"0.2.0"') for name in ("pyproject.toml", "uv.lock")]
    assert validator.judge(*bumps).verdict is Verdict.VALIDATED
    assert b"setup" not in validator.captured_output


def test_a_warm_cache_is_the_visible_baselines_alone_and_hides_no_change(tmp_path):
    project = PROJECTS["cargo"]
    files = project.files | {"src/main.rs": "fn main() {}"}
    check = "touch target/visible && cargo build -q && target/debug/bills"
    hidden = "touch target/hidden && test -e target/visible"
    validator = Validator(tmp_path, files, check, "rust", hidden_checks=hidden)

    assert validator.judge(NOTE).verdict is Verdict.VALIDATED
    assert is_rejected(validator.judge(("src/main.rs", "fn main() { panic!() }")), "exit 101")
    assert is_rejected(validator.judge(("src/main.rs", None)), "exit 127")

    assert run_as_agent(validator, "touch target/agents").code == 0
    entries = run_as_agent(validator, "ls target").output.split()
    assert {"visible", "hidden", "agents"}.intersection(entries) == {"visible"}
