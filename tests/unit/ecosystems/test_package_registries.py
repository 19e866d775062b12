import pytest

from purrallel.ecosystems.package_registries import strip_credentials


@pytest.mark.parametrize(
    "token",
    [
        "aB3xK9mQ2pL7vR4t",
        "9f86d081884c7d659a2feaa0c55ad015",
        "1x2Yz-QmTrVbNwKpLsGhDf",
        "ab-123e4567-e89b-12d3-a456-426614174000",
    ],
)
def test_a_token_in_a_registrys_path_is_removed(token):
    setting = strip_credentials(f'index = "https://one.test/{token}/team/simple/"')
    assert setting == 'index = "https://one.test/token-removed-by-purrallel/team/simple/"'


@pytest.mark.parametrize(
    "path", ["api/MyCompanyPackages2024/simple", "whl/cu121-py311", "projects/12345678901234", ""]
)
def test_an_ordinary_path_is_kept(path):
    assert strip_credentials(f"https://one.test/{path}") == f"https://one.test/{path}"
