"""The generated pages are current."""

from docs.generate import generated_files
from tests.docs.pages import fail_on, name_of


def test_the_generated_files_are_current():
    stale = (file for file, content in generated_files().items() if file.read_text("utf-8") != content)
    fail_on([f"{name_of(file)} is not current: run make docs" for file in stale])
