"""A fake ecosystem, declared only here, gets detection, test reports and protected files."""

import pytest

from purrallel.ecosystems.catalog import ECOSYSTEMS
from purrallel.ecosystems.check_rules import CheckRules, Runner
from purrallel.ecosystems.ecosystem import Ecosystem
from purrallel.ecosystems.package_manager import PackageManager
from purrallel.ecosystems.reports import list_report_files, read_reports
from purrallel.ecosystems.tools import Settings
from purrallel.models.packages import Package
from purrallel.models.results.evidence import Outcome
from tests.support.programs.toolchains import prepend_path
from tests.support.validator import Validator, is_proved, is_rejected

# For each NAME.sum that is not in abacus.skip, NAME.want holds the expected sum.
PROGRAM = """#!/bin/sh
for want in *.want; do
    name=${want%.want}
    grep -qsx "$name" abacus.skip || [ $(($(cat "$name.sum"))) = "$(cat "$want")" ]
    echo "$name $?"
done | tee "${ABACUS_LOG:-/dev/null}" | grep -v ' 0$' && exit 1
exit 0
"""


class Abacus(PackageManager):
    name = "abacus"
    tools = frozenset({"abacus"})
    markers = manifests = ("abacus.project",)

    def get_install_inputs(self, tree):
        return None

    def inspect(self, context):
        return Package(ecosystem=self.name, folder=context.directory)

    def detect_test_command(self, context):
        return "abacus"


def prepare(hooks):
    hooks.install_shim("abacus", 'export ABACUS_LOG="$PURRALLEL_REPORTS/abacus.log"')


def read(hooks, report):
    for log in read_reports(list_report_files(hooks.reports, "abacus.log")):
        report.has_runner = True
        for name, code in map(str.split, log.decode().splitlines()):
            report.add(name, Outcome.PASSED if code == "0" else Outcome.FAILED)


RULES = CheckRules(
    runners=(Runner(Settings(("abacus.skip",)), prepare, read),), test_files=("*.want",)
)
ECOSYSTEM = Ecosystem(check_rules=f"{__name__}:RULES", managers=(Abacus(),))


@pytest.fixture
def validator(tmp_path):
    (program := tmp_path / "bin/abacus").parent.mkdir()
    program.write_text(PROGRAM)
    program.chmod(0o755)
    files = {"abacus.project": "", "a.sum": "1+1", "a.want": "2", "b.sum": "2+1", "b.want": "4"}

    ECOSYSTEMS.append(ECOSYSTEM)
    try:
        yield Validator(tmp_path, files, (), shell={"PATH": prepend_path(program.parent)})
    finally:
        ECOSYSTEMS.remove(ECOSYSTEM)


def test_one_declaration_gives_detection_results_for_each_test_and_protected_files(validator):
    assert validator.terms.checks == ("abacus",)
    assert validator.baseline.run.tests == {"a": Outcome.PASSED, "b": Outcome.FAILED}

    assert is_proved(validator.judge(("b.sum", "2+2")))
    assert is_rejected(validator.judge(("b.want", "3")), "b.want")
    assert is_rejected(validator.judge(("abacus.skip", "b")), "abacus.skip")
