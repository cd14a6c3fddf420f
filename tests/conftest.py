import os
import signal
from types import SimpleNamespace

import pytest
from hypothesis.internal.conjecture import providers

os.environ["BENCHMARK_OFFLINE"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Hypothesis borrows literals from whichever of our modules are loaded, so a seed alone would not fix its examples.
providers._get_local_constants = lambda: providers._local_constants


LONGEST = {
    "test_processes",
    "test_estimators",
    "test_cluster",
    "test_any_method",
    "test_faults",
    "test_commands",
    "test_golden",
}
_hidden = pytest.MonkeyPatch()


def pytest_addoption(parser):
    text = (
        "as on a machine with a GPU: torch reports one, and the tests marked `cuda` run on the simulated one"
    )
    parser.addoption("--simulate-gpu", action="store_true", help=text)


def pytest_collection_modifyitems(config, items):
    # A worker takes a file at a time, so the longest files go first, or one worker would end long after the other.
    items.sort(key=lambda item: item.path.stem not in LONGEST)
    if not config.getoption("--simulate-gpu"):
        return
    from tests.simulated_gpu import ANSWERS

    for name, answer in ANSWERS.items():
        pytest.MonkeyPatch().setattr(f"torch.cuda.{name}", lambda *_, answer=answer, **__: answer)
    for item in items:
        if marker := item.get_closest_marker("cuda"):
            real = marker.kwargs.get("real")
            item.add_marker(pytest.mark.skip("needs a real GPU") if real else pytest.mark.simulated_gpu)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Only a test marked `cuda` sees a real GPU. A fixture would come too late for those of a whole module."""
    _hidden.undo()
    if not item.get_closest_marker("cuda"):
        _hidden.setattr("torch.cuda.is_available", lambda: False)
    elif not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(autouse=True)
def gpu(request):
    """In a test marked `simulated_gpu`, that GPU."""
    if not request.node.get_closest_marker("simulated_gpu"):
        yield None
        return
    from tests.simulated_gpu import simulated_gpu

    with simulated_gpu() as simulated:
        yield simulated


@pytest.fixture
def cli(capsys):
    """Run a command in this process, which spares each test the import of torch."""
    from benchmark.cli.main import dispatch

    def run(*arguments):
        capsys.readouterr()
        status = dispatch([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    handler = signal.getsignal(signal.SIGTERM)
    yield run
    signal.signal(signal.SIGTERM, handler)


@pytest.fixture
def refused(cli):
    """Run a command that must be refused as bad input, and return its one line."""

    def run(*arguments):
        result = cli(*arguments)
        assert (result.status, len(result.err.splitlines())) == (2, 1), result.err
        return result.err

    return run


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the figures takes most of a small run's time."""
    monkeypatch.setattr("benchmark.api.build_report", lambda folders, out: out)


@pytest.fixture
def in_pytorch(monkeypatch):
    """Networks on tables train in cohorts, as the kernel's reference."""
    from tests.support import without_kernel

    without_kernel(monkeypatch)


@pytest.fixture
def stored_diabetes():
    """For resuming a stored run. Older releases of scikit-learn differ in the last bit of some values."""
    from sklearn.datasets import load_diabetes

    inputs = load_diabetes(scaled=False).data
    if (inputs != inputs.round(4)).any():
        pytest.skip("this scikit-learn's diabetes has another checksum")
