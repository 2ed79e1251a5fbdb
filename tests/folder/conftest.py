import pytest

from tests.folder.kit import BUGGY, copies_of


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Deep in a home folder that is itself under /tmp."""
    folder = tmp_path / "home" / "code" / "a, b" / "calc"
    folder.mkdir(parents=True)
    (folder / "calc.py").write_text(BUGGY)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PATH", "/usr/local/bin:/usr/bin:/bin")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    return folder


@pytest.fixture
def copies(project):
    return copies_of(project)
