"""Which Go tests get an injected failure."""

from purrallel.ecosystems.files import Files
from purrallel.git.checkout import Checkout
from purrallel.validation.analyses.failure_injection import inject_failures
from tests.support.repos import Repo


def test_go_tests_get_a_failure_after_many_subtests_and_without_a_named_parameter(tmp_path):
    text = "package m\nfunc TestA(t *testing.T) {}\nfunc TestB(_ *testing.T) {}\n"
    repo = Repo.create(tmp_path / "repo", {"m_test.go": text + "func TestC(*testing.T) {}\n"})
    subtests = [f"m::FuzzParse/seed#{index}" for index in range(200)]
    tests = ["m::TestA", "m::TestB", "m::TestC"]

    injected, texts = inject_failures(
        [*subtests, *tests], Files(Checkout.discover(repo.path).git, "HEAD")
    )

    assert injected == tests
    assert 'TestC(injectedT *testing.T) { injectedT.Error("injected");' in texts["m_test.go"]
