"""The source stays one that a newcomer can hold in mind."""

import ast
import graphlib
import sys
from collections import Counter
from pathlib import Path

import pytest

import benchmark
from benchmark.execution.scheduler import schedule
from benchmark.runs.cell import run_cell
from tests.support import ROOT

PACKAGES = ("benchmark", "methods", "search_spaces", "analysis")


def test_no_files_import_each_other_in_a_circle():
    graph = pytest.importorskip("grimp").build_graph(*PACKAGES, cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "benchmark.training.train" in imports["benchmark.runs.cell"]
    graphlib.TopologicalSorter(imports).prepare()  # which names any circle


def test_no_class_name_means_two_things():
    trees = (ast.parse(path.read_bytes()) for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert names["Cell"] == 1
    assert [name for name, count in names.items() if count > 1] == []


def test_a_cell_is_made_in_few_files_under_one_scheduler(tmp_path, no_report):
    files, schedulers, deepest, cells = set(), 0, 0, 0

    def watch(frame, event, argument):
        nonlocal schedulers, deepest, cells
        if frame.f_code is schedule.__code__:
            schedulers += {"call": 1, "return": -1}.get(event, 0)
            deepest = max(deepest, schedulers)
        if schedulers and event == "call":
            files.add(frame.f_code.co_filename)
            cells += frame.f_code is run_cell.__code__

    sys.setprofile(watch)
    try:
        benchmark.run("bpd", dataset="diabetes", preset="smoke", workers=1, out=tmp_path, verbose=False)
    finally:
        sys.setprofile(None)
    ours = [file for file in files if any(Path(file).is_relative_to(ROOT / name) for name in PACKAGES[:2])]
    assert (deepest, bool(cells)) == (1, True)
    assert 10 < len(ours) <= 50
