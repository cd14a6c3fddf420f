from types import SimpleNamespace

import pytest

import benchmark
from tests.support import ROOT, outcome


@pytest.fixture(scope="package")
def faults_home(tmp_path_factory):
    """A user's method that takes its folder of faults from a module beside it, and its undisturbed run."""
    home = tmp_path_factory.mktemp("faulty")
    (home / "faults").mkdir()
    (home / "where_faults_are.py").write_text(f"FAULTS = {str(home / 'faults')!r}")
    source = (ROOT / "tests" / "faulty.py").read_text()
    (home / "faulty.py").write_text(f"from where_faults_are import FAULTS\n{source}")
    method = f"{home / 'faulty.py'}:Faulty"
    benchmark.run(
        method, dataset="diabetes", preset="smoke", splits=10, workers=1, out=home / "run", verbose=False
    )
    arguments = ("run", "--method", method, "--dataset", "diabetes", "--preset", "smoke", "--splits", 10)
    return SimpleNamespace(faults=home / "faults", arguments=arguments, undisturbed=outcome(home / "run"))


@pytest.fixture
def faulty(faults_home):
    for path in faults_home.faults.iterdir():
        path.unlink()
    return faults_home
