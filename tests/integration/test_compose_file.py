"""docker-compose.yml, as Compose itself reads it."""

import json
import subprocess

from purrallel.transport.purrlink.settings import LinkSettings
from purrallel.workers.board.settings import BoardSettings
from tests.support.cluster import BOARDS, ROOT, make_secrets
from tests.support.programs.conda_forge import install_conda_packages


def test_the_compose_file_is_valid_and_has_no_secret_of_its_own(tmp_path, monkeypatch):
    def run_config():
        command = [compose, "--project-directory", tmp_path, "--file", ROOT / "docker-compose.yml"]
        return subprocess.run([*command, "config", "--format=json"], capture_output=True, text=True)

    compose = install_conda_packages("docker-compose") / "docker-compose"
    assert "run make cluster-secrets" in run_config().stderr
    secrets = make_secrets(tmp_path)
    services = json.loads(run_config().stdout)["services"]

    for name, service in services.items():
        assert service["image"].partition(":")[2][0].isdigit()
        assert "healthcheck" in service or name in ("temporal-schema", "temporal-namespace")

    def find_services_with(secret):
        return {name for name, entry in services.items() if secrets[secret] in json.dumps(entry)}

    assert find_services_with("BOARD_PASSWORD") == {*BOARDS, "postgres"}
    for role in ("proposer", "validator", "promoter"):
        assert find_services_with(f"{role.upper()}_TOKEN") == {*BOARDS, role}
    for name, value in (
        services["board-1"]["environment"] | services["link"]["environment"]
    ).items():
        monkeypatch.setenv(name, value or "")
    assert BoardSettings.read().link_secret == LinkSettings.read().secret
