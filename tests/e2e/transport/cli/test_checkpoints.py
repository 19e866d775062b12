"""Can anyone check later why a change got in?"""

import base64
import hashlib
import json
import shutil
import subprocess
import tarfile
from pathlib import Path

import pytest

from purrallel import NotVerified
from purrallel.checkpoints import Checkpoint, sign_statement, verify
from purrallel.host.home import Home
from purrallel.host.signing import Signer
from tests.support.cli import Cli
from tests.support.programs.conda_forge import install_conda_packages
from tests.support.repos import BILLS, FIX, Repo


@pytest.fixture(scope="module")
def delivered(stack, tmp_path_factory):
    """Two goals, with their command line."""
    cli = Cli(Repo.create(tmp_path_factory.mktemp("signed") / "bills", BILLS).path)
    return cli, cli.run(FIX).expect(0).json, cli.run("touch a", check="true").expect(0).json


def iter_mutations(value):
    """Yield a copy of the JSON `value` for each leaf, with that leaf changed."""
    if not isinstance(value, dict | list) or not value:
        yield f"{value}x"
        return
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        for changed in iter_mutations(inner):
            (copy := value.copy())[key] = changed
            yield copy


def test_a_checkpoint_verifies_offline_with_a_trusted_key_and_with_no_other(delivered, tmp_path):
    cli, goal, _ = delivered
    assert "R1: it only adds a local branch" in cli("verify", goal["goal"]).expect(0).out

    untrusting_cli = Cli(tmp_path, PURRALLEL_HOME=str(tmp_path / "no-stack"))
    file = shutil.copy(goal["checkpoint"], tmp_path / "copy")
    assert "is not trusted" in untrusting_cli("verify", file).expect(1).err
    untrusting_cli("verify", file, "--key", cli.home / "trusted/validator.pem").expect(0)
    assert not (tmp_path / "no-stack").exists()

    Path(file).write_bytes(b"\xff{")
    assert "it is not JSON" in untrusting_cli("verify", file).expect(1).err


def test_a_change_to_any_part_of_either_envelope_fails(delivered):
    cli, goal, _ = delivered
    directory, keys = Path(goal["checkpoint"]).parent, [cli.home / "trusted"]
    files = [(directory / name).read_bytes() for name in ("checkpoint.json", "decision.json")]
    signed = verify(*files, keys=keys).checkpoint
    assert (signed.objective.text, signed.base.commit) == (goal["objective"], goal["base"])
    assert signed.way_back.revert_applies
    assert len(set(dict(signed.identities).values())) == 3

    for index, envelope in enumerate(map(json.loads, files)):
        statements = iter_mutations(json.loads(base64.b64decode(envelope["payload"])))
        payloads = (
            base64.b64encode(json.dumps(statement).encode()).decode() for statement in statements
        )
        forged = [
            *iter_mutations(envelope),
            *(envelope | {"payload": payload} for payload in payloads),
        ]
        forged += [envelope | {"publicKey": ""}, envelope | {"signatures": []}, [], None]
        for forgery in forged:
            with pytest.raises(NotVerified):
                verify(*files[:index], json.dumps(forgery).encode(), *files[index + 1 :], keys=keys)


def test_evidence_belongs_to_its_candidate_and_a_key_to_its_role(delivered):
    cli, *goals = delivered
    keys = [cli.home / "trusted"]
    first_path, second_path = (Path(goal["checkpoint"]) for goal in goals)
    one, other = (
        verify(forgery.read_bytes(), keys=keys).checkpoint for forgery in (first_path, second_path)
    )

    swapped = one.model_copy(update={"evidence": other.evidence})
    with pytest.raises(NotVerified, match="another candidate's"):
        verify(sign_statement(swapped, Signer.load(Home.resolve(), "validator")), keys=keys)
    with pytest.raises(NotVerified, match="not trusted as a validator's"):
        verify(sign_statement(one, Signer.load(Home.resolve(), "promoter")), keys=keys)
    with pytest.raises(NotVerified, match="about another checkpoint"):
        verify(
            first_path.read_bytes(), second_path.with_name("decision.json").read_bytes(), keys=keys
        )


@pytest.mark.slow
def test_an_export_has_checksums_and_cosign_verifies_it(delivered, tmp_path):
    cli, goal, _ = delivered
    cli("export", goal["goal"], "--output", tmp_path / "all.tar.gz").expect(0)
    with tarfile.open(tmp_path / "all.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    directory = tmp_path / goal["goal"]
    subprocess.run(["sha256sum", "--quiet", "--check", "SHA256SUMS"], cwd=directory, check=True)
    assert "confirm-delivery" in (directory / "audit.jsonl").read_text()
    cli("verify", directory / "checkpoint.json").expect(0)

    def run_cosign():
        command = [install_conda_packages("cosign") / "cosign", "verify-blob-attestation"]
        command += ["--key", cli.home / "trusted/validator.pem", "--signature", "checkpoint.json"]
        command += ["--type", Checkpoint.TYPE, "--insecure-ignore-tlog", "change.diff"]
        return subprocess.run(command, cwd=directory, capture_output=True, text=True)

    assert "Verified OK" in run_cosign().stderr
    (directory / "change.diff").write_text("Another change.")
    assert run_cosign().returncode == 1
    cli("verify", directory / "checkpoint.json").expect(1)


def test_a_checkpoint_verifies_if_loading_redacts_text_that_was_signed(delivered):
    cli, goal, _ = delivered
    keys = [cli.home / "trusted"]
    checkpoint = verify(Path(goal["checkpoint"]).read_bytes(), keys=keys).checkpoint
    # `model_copy` skips validation, like an earlier release that lacked this token's pattern.
    evidence = checkpoint.evidence.model_copy(update={"output": f"hf_{'a' * 34}"})
    signer = Signer.load(Home.resolve(), "validator")
    envelope = sign_statement(checkpoint.model_copy(update={"evidence": evidence}), signer)

    verified = verify(envelope, keys=keys)

    assert verified.checkpoint.evidence.output == "[redacted]"
    payload = base64.b64decode(json.loads(envelope)["payload"])
    assert verified.digest == hashlib.sha256(payload).hexdigest()
