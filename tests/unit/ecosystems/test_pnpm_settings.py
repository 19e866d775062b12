"""In pnpm-workspace.yaml, only the settings that change how scripts run are protected."""

from purrallel.ecosystems.node.settings import PNPM_SCRIPT_SETTINGS, restore_yaml_keys

BASE = "packages:\n  - a\nnodeOptions: --no-warnings\ncatalog:\n  jest: 29\n"


def restore_settings(candidate):
    return restore_yaml_keys(BASE, candidate, PNPM_SCRIPT_SETTINGS)


def test_a_new_version_in_the_catalog_is_no_edit_of_a_setting():
    assert restore_settings(BASE.replace("29", "30")) is None


def test_node_options_are_restored_and_the_catalog_is_kept():
    restored = restore_settings(BASE.replace("29", "30").replace("--no-warnings", "-r ./boot.js"))

    assert restored == "packages:\n  - a\ncatalog:\n  jest: 30\n\nnodeOptions: --no-warnings\n"


def test_a_quoted_key_restores_the_whole_file():
    assert restore_settings(BASE + '"scriptShell": ./boot.sh\n') == BASE
