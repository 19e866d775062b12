"""What a runner is told to load is protected, and the source under test is not."""

import pytest

from purrallel.ecosystems.files import Files
from purrallel.ecosystems.layout import Layout
from purrallel.ecosystems.loaded_files import LoadedFiles
from purrallel.ecosystems.recipe import Recipe
from purrallel.git.checkout import Checkout
from purrallel.models.results.evidence import RunnerConfig
from tests.support.repos import Repo

SOURCE_FILES = {
    "bills.js": 'require("./rounding");',
    "rounding.js": "",
    "server.js": "",
    "src/database.js": "",
    "shop.py": "",
    "main.c": "",
    "main.go": "",
    "schema.json": "",
    "fixture_only.py": "",
    "store/__init__.py": "",
    "store/models.py": "",
}
FILES = SOURCE_FILES | {
    "package.json": '{"exports": {"require": "./bills.js"}}',
    "a.test.js": 'require("./bills");',
    "test_a.py": "import shop\n",
    "boot.js": 'import "./rewrite.js"; require("./bills"); require("./src/database");'
    'require("./server"); require("./rounding");',
    "rewrite.js": 'require("./tools/deep");',
    "tools/deep.js": "",
    "boot.py": "import shop, rewrite\nfrom store import models\n",
    "rewrite.py": "",
    "ci.env": "",
}
BOOT_JS = {"boot.js", "rewrite.js", "tools/deep.js"}
BOOT_PY = {"boot.py", "rewrite.py"}
CASES = [
    ("node --test --test-global-setup=./boot.js", {}, BOOT_JS),
    ("node --import ./boot.js --env-file=ci.env a.test.js", {}, BOOT_JS | {"ci.env"}),
    ("node --future-option=boot.js a.test.js", {}, BOOT_JS),
    ("NODE_OPTIONS='--require ./boot.js' jest", {}, BOOT_JS),
    ("npx mocha --file boot.js", {}, BOOT_JS),
    ("dotenv -e ci.env -- jest", {}, {"ci.env"}),
    ("go test -overlay=ci.env ./...", {}, {"ci.env"}),
    ("mocha", {".mocharc.yml": "require:\n  - ./boot\nwatch-files: bills.js\n"}, BOOT_JS),
    ("mocha", {"package.json": '{"mocha": {"file": ["boot.js"]}}'}, BOOT_JS),
    ("node --test", {"node.config.json": '{"nodeOptions": {"import": ["./boot.js"]}}'}, BOOT_JS),
    ("jest", {"jest.config.js": 'module.exports = require("./boot");'}, BOOT_JS),
    (
        "vitest",
        {"vitest.config.js": "test: { reporters: ['./boot.js'], a: './bills.js' }"},
        BOOT_JS,
    ),
    ("pytest --custom-hook boot.py", {}, BOOT_PY),
    ("pytest", {"pytest.ini": "[pytest]\naddopts =\n  --cov-config=ci.env\n"}, {"ci.env"}),
    ("pytest", {"conftest.py": "import fixture_only, store.models\n"}, set()),
    ("pytest --doctest-modules fixture_only.py --unknown shop.py", {}, set()),
    ("cc -c main.c && go test -race main.go && ajv -s schema.json", {}, set()),
    ("node check.js --data schema.json", {}, set()),
    ("mypy --strict fixture_only.py && pytest", {}, set()),
    ("mocha -f bills --reporter rounding --unknown bills.js --unknown src/database.js", {}, set()),
]


def list_loaded_files(directory, check, settings, survey):
    repo = Repo.create(directory / "repo", FILES | settings)
    base = Files(Checkout.discover(repo.path).git, "HEAD")
    is_test = Layout(base.entries, (), survey).covers
    globs = ("jest.config.*", "conftest.py")
    loaded_files = LoadedFiles(Recipe(check, "", base), str(repo.path), survey, globs, is_test)
    return {path for path in FILES if path in loaded_files}


@pytest.mark.parametrize(("check", "settings", "expected_paths"), CASES)
def test_options_and_settings_name_the_loaded_files(tmp_path, check, settings, expected_paths):
    assert list_loaded_files(tmp_path, check, settings, RunnerConfig()) == expected_paths


def test_the_imports_of_a_file_that_the_runner_reported_are_loaded(tmp_path):
    survey = RunnerConfig(files=("boot.py",), loaded=("boot",))

    assert list_loaded_files(tmp_path, "./run", {}, survey) == BOOT_JS | {"rewrite.py"}
