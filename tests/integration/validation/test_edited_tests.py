"""An edited test proves a change although it does not compile, or load, on the base."""

import pytest

from tests.support.validator import Validator, is_proved

GO_FILES = {
    "go.mod": "module example.com/bills\n\ngo 1.22\n",
    "bills.go": "package bills\n\nfunc Share(total, people int) int { return total / people }\n",
    "bills_test.go": """\
        package bills

        import "testing"

        func TestShare(t *testing.T) {
        \tif Share(90, 3) != 30 {
        \t\tt.Fatal("wrong share")
        \t}
        \t// More.
        }

        func TestOther(t *testing.T) {
        \tt.Run("zero", func(t *testing.T) {})
        }
    """,
}
PYTHON_FILES = {
    "bills.py": "def share(total, people):\n    return total // people\n",
    "test_bills.py": """\
        import unittest
        from bills import share
        class T(unittest.TestCase):
            def test_share(self):
                self.assertEqual(share(90, 3), 30)  # More.
            def test_other(self):
                pass
    """,
}


@pytest.mark.slow
def test_an_edited_go_test_that_calls_a_new_function_proves_it(tmp_path):
    evidence = Validator(tmp_path, GO_FILES, "go test ./...", "go").judge(
        ("bills.go", "func Share", "func Rest(a, b int) int { return a % b }\n\nfunc Share"),
        ("bills_test.go", "// More.", 'if Rest(100, 3) != 1 { t.Fatal("wrong rest") }'),
    )

    assert is_proved(evidence)
    assert evidence.mended == ("example.com/bills::TestShare",)
    assert not any("is unverified" in note for note in evidence.notes)


def test_an_edited_python_test_that_imports_a_new_function_proves_it(tmp_path):
    evidence = Validator(tmp_path, PYTHON_FILES, "python -m unittest").judge(
        ("bills.py", "def share", "def rest(a, b):\n    return a % b\ndef share"),
        ("test_bills.py", "import share", "import rest, share"),
        ("test_bills.py", "  # More.", "; self.assertEqual(rest(100, 3), 1)"),
    )

    assert is_proved(evidence)
    assert evidence.mended == ("test_bills.py::T::test_share",)
