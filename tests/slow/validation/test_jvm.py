"""Maven's modules, and what Maven and Gradle fetch, from Debian's repository on loopback."""

import pytest

from purrallel.models.results.evidence import Outcome, Verdict
from tests.support.cases.built_projects import JAVA, create_maven_env, render_java_test, render_pom
from tests.support.programs import toolchains
from tests.support.servers.registries import PASSWORD
from tests.support.validator import Validator, is_proved, is_rejected

USES_IO = (
    "src/main/java/pay/Names.java",
    "package pay;\nclass Names { org.apache.commons.io.FileUtils files; }\n",
)


@pytest.fixture(scope="module")
def mirror(registries):
    (registries.folder / "maven").symlink_to(toolchains.install_maven_repo())
    return f"{registries.url}/maven"


def test_a_failure_in_one_module_does_not_hide_the_next_ones_tests(tmp_path):
    inner = "<project><modelVersion>4.0.0</modelVersion><artifactId>{}</artifactId><parent>"
    inner += "<groupId>pay</groupId><artifactId>bills</artifactId><version>1.0.0</version>"
    modules = "<packaging>pom</packaging><modules><module>a</module><module>b</module></modules>"
    files = {"pom.xml": render_pom().replace("<properties>", f"{modules}<properties>")}
    for name in "ab":
        files[f"{name}/pom.xml"] = f"{inner.format(name)}</parent></project>"
        files |= {f"{name}/{path}": text for path, text in JAVA.items()}
    files[known := "a/src/test/java/pay/OldTest.java"] = render_java_test("OldTest", ("old", 1, 2))
    shell = create_maven_env(tmp_path / "home", None)
    validator = Validator(tmp_path, files, (), shell=shell, known_failing="old")

    tests = validator.baseline.run.tests
    assert tests.pop(f"{known}::old") is Outcome.FAILED
    assert [test[0] for test in tests] == list("aabb")

    tips = "package pay;\nclass Tips { static int tip(int total) { return 20; } }"
    test = (
        "b/src/test/java/pay/TipsTest.java",
        render_java_test("TipsTest", ("tip", 20, "Tips.tip(1)")),
    )
    assert is_rejected(validator.judge(test), "TipsTest.java")
    assert is_proved(
        validator.judge(test, ("b/src/main/java/pay/Tips.java", tips.replace("20", "total * 20")))
    )


def test_maven_fetches_what_a_candidate_adds_and_is_given_no_password(tmp_path, mirror):
    settings = f"<mirrors><mirror><id>ours</id><mirrorOf>*</mirrorOf><url>{mirror}</url></mirror>"
    settings += f"</mirrors><servers><server><id>ours</id><password>{PASSWORD}</password></server>"
    shell = create_maven_env(tmp_path / "home", None, f"{settings}</servers>")
    validator = Validator(tmp_path, JAVA | {"pom.xml": render_pom()}, (), shell=shell)
    assert list(validator.baseline.run.tests.values()) == [Outcome.PASSED] * 2
    assert PASSWORD not in validator.terms.model_dump_json()

    def validate_with_version(version):
        names = "<groupId>commons-io</groupId><artifactId>commons-io</artifactId>"
        added = f"<dependencies><dependency>{names}<version>{version}</version></dependency>"
        return validator.judge(("pom.xml", "<dependencies>", added), USES_IO)

    assert validate_with_version("debian").verdict is Verdict.VALIDATED
    assert is_rejected(validate_with_version("0"), "the dependencies could not be installed")


def test_gradle_fetches_what_a_candidate_adds(tmp_path, mirror):
    script = f"""\
        plugins {{ id 'java' }}
        repositories {{ maven {{ url = '{mirror}'; allowInsecureProtocol = true }} }}
        dependencies {{
            testImplementation 'junit:junit:4.x'
        }}
    """
    shell = {
        "HOME": str(tmp_path / "home"),
        "PATH": toolchains.prepend_path(toolchains.install_gradle()),
    }
    validator = Validator(tmp_path, JAVA | {"build.gradle": script}, (), shell=shell)
    assert list(validator.baseline.run.tests.values()) == [Outcome.PASSED] * 2

    added = (
        "build.gradle",
        "    test",
        "    implementation 'commons-io:commons-io:debian'\n    test",
    )
    assert validator.judge(added, USES_IO).verdict is Verdict.VALIDATED
