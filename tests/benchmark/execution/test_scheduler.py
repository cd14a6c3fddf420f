import pytest

from benchmark.errors import MethodError
from benchmark.execution.executor import InProcess, Task
from benchmark.execution.scheduler import schedule


def job(name, log, rounds=(2, 0, 1), fails=False):
    def work(data):
        if fails:
            raise MethodError(name)
        return data

    try:
        for number, count in enumerate(rounds):
            yield [Task(work, f"{name}{number}", log.append) for _ in range(count)]
    except MethodError as error:
        log.append(f"{error} stopped")


@pytest.mark.parametrize(
    ("capacity", "order"), [(1, "a0 a0 a2 b0 b0 b2"), (3, "a0 a0 b0 b0 a2 b2")], ids=["alone", "filling in"]
)
def test_earlier_jobs_go_first_and_later_ones_fill_spare_places(capacity, order):
    executor, log = InProcess(), []
    executor.capacity = capacity
    schedule((job(name, log) for name in "ab"), executor)
    assert log == order.split()


def test_an_error_stops_only_its_own_job():
    log = []
    schedule([job("a", log, fails=True), job("b", log)], InProcess())
    assert log == ["a stopped", "b0", "b0", "b2"]
