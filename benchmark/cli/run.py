"""The commands that make results, and their report: `run`, `score`, `study` and `report`."""

import argparse
from pathlib import Path

from benchmark.cli.options import (
    AddCommand,
    add_file_options,
    add_preset_and_seed,
    add_run_options,
    add_split_options,
    read_options,
    worker_options,
)
from benchmark.errors import InputError
from benchmark.studies import STUDIES
from benchmark.tuners import DEFAULT_TUNER, TUNERS
from methods.core.registry import BUILT_IN


def add_run(add: AddCommand) -> None:
    parser = add("run", "Tune, retrain and score methods on data sets. Repeating the command resumes it.")
    methods = f"{', '.join(BUILT_IN)}, all, or FILE.py:Class"
    parser.add_argument("--method", nargs="+", action="extend", required=True, metavar="NAME", help=methods)
    data = parser.add_mutually_exclusive_group(required=True)
    data.add_argument("--suite", metavar="NAME", help="such as demo, uci or images; see `list`")
    datasets = "built-in data sets (see `list`), openml:ID, or your own table, .npz file or folder of images"
    data.add_argument("--dataset", nargs="+", action="extend", default=[], metavar="NAME", help=datasets)
    parser.add_argument(
        "--splits", type=int, metavar="N", help="use the first N splits (default: the preset's)"
    )
    tuners = f"{', '.join(TUNERS)} or FILE.py:Class; several are compared (default: {DEFAULT_TUNER})"
    parser.add_argument("--tuner", nargs="+", action="extend", metavar="NAME", help=tuners)
    parser.add_argument("--settings-from", metavar="DIR", help="no search: use the winners of that run")
    parser.add_argument(
        "--train-images", type=int, metavar="N", help="of a built-in image set (default: the preset's)"
    )
    add_run_options(parser, "results/runs/SUITE-PRESET", seeds=True)
    parser.add_argument("--bf16", action="store_true", help="train on images in bfloat16")
    add_file_options(parser, training=True)
    add_split_options(parser)
    parser.set_defaults(command=run)


def run(options: argparse.Namespace) -> int:
    from benchmark import api

    data = ("suite", "dataset", "target", "task", "group", "time", "folds", "test", "splits", "train_images")
    settings = ("preset", "tuner", "settings_from", "seed", "out", "bf16", "dry_run")
    options.seed, options.tuner = options.seed or 0, options.tuner or DEFAULT_TUNER
    scores = api.run(
        options.method,
        **{name: getattr(options, name) for name in (*data, *settings)},
        **worker_options(options),
        read_options=read_options(options),
    )
    return 0 if options.dry_run or (scores["status"] == "ok").all() else 1


def add_score(add: AddCommand) -> None:
    parser = add("score", "Score predictions that were made elsewhere, into a run that merges with others.")
    columns = "a table with dataset, split and index, and then mean and std or another form's columns"
    parser.add_argument("file", type=Path, metavar="FILE", help=columns)
    parser.add_argument("--name", required=True, help="of the method")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new run, or one to add to")
    own = "your own data sets that FILE names; built-in ones need no mention"
    parser.add_argument("--dataset", nargs="+", action="extend", default=[], metavar="PATH", help=own)
    add_preset_and_seed(parser)
    add_file_options(parser, training=True)
    add_split_options(parser)
    parser.set_defaults(command=score)


def score(options: argparse.Namespace) -> int:
    from benchmark.api import conclude
    from benchmark.runs.external import score_file
    from benchmark.runs.request import FileRequest, Request
    from benchmark.store.documents import refuse_other_protocol
    from benchmark.store.folder import RunFolder
    from benchmark.terminal import plain_console

    files = FileRequest(
        options.target,
        options.task,
        options.group,
        options.time,
        read_options(options),
        options.folds,
        options.test,
    )
    request = Request(None, None, options.dataset, files, preset=options.preset, seed=options.seed)
    folder, console = RunFolder(options.out.expanduser()), plain_console()
    refuse_other_protocol(folder.path)
    conclude(score_file(options.file, options.name, folder, request, console), folder, console)
    return 0


def add_study(add: AddCommand) -> None:
    parser = add("study", "Run one of the paper's further experiments. Repeating the command resumes it.")
    parser.add_argument("name", choices=STUDIES, metavar="NAME", help=", ".join(STUDIES))
    add_run_options(parser, "results/runs/NAME-PRESET")
    group = parser.add_argument_group("shift, ood, truncation, width and width-mlp")
    runs = "a run on images: shift and ood score its models, and the others use its winners in place of the defaults"
    group.add_argument("--run", type=Path, metavar="DIR", help=runs)
    for name in ("dataset", "method"):
        group.add_argument(
            f"--{name}", nargs="+", action="extend", default=[], metavar="NAME", help="as for `run`"
        )
    group.add_argument("--train-images", type=int, metavar="N", help="as for `run`; not for shift or ood")
    parser.set_defaults(command=study)


def study(options: argparse.Namespace) -> int:
    from benchmark.execution.workers import WorkerRequest
    from benchmark.reports.reporting import report_study
    from benchmark.store.documents import default_folder
    from benchmark.store.study_folder import StudyFolder
    from benchmark.studies.runner import run_study
    from benchmark.studies.study import Subjects

    seed = f"-seed{options.seed}" if options.seed else ""
    out = (options.out or default_folder(f"{options.name}-{options.preset}{seed}")).expanduser()
    request = WorkerRequest(**worker_options(options))
    subjects = Subjects(
        options.run and options.run.expanduser(),
        tuple(options.dataset),
        tuple(options.method),
        options.train_images,
    )
    run_study(options.name, subjects, options.preset, options.seed, out, request, options.dry_run)
    if not options.dry_run:
        print(f"Report: {report_study(StudyFolder(out), out)}")
    return 0


def add_report(add: AddCommand) -> None:
    parser = add(
        "report",
        "Rebuild the report of a study, or of runs merged with any studies. Trains nothing.",
    )
    parser.add_argument("runs", nargs="+", type=Path, metavar="DIR")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: the first run")
    parser.add_argument("--reference", metavar="METHOD", help="the method that the others are tested against")
    parser.add_argument(
        "--published", action="store_true", help="rank against our own UCI scores of the built-in methods"
    )
    parser.add_argument(
        "--hpbandster", action="store_true", help="also export the searches in hpbandster's format"
    )
    for name, what in (("method", "methods"), ("dataset", "data sets")):
        only = f"show only these {what}, in this order"
        parser.add_argument(f"--{name}", nargs="+", action="extend", default=[], metavar="NAME", help=only)
    names = "show a method or a data set under another name"
    parser.add_argument(
        "--rename", nargs="+", action="extend", default=[], type=_pair, metavar="OLD=NEW", help=names
    )
    parser.add_argument(
        "--literature", type=Path, metavar="FILE", help="a table of published figures to show too"
    )
    parser.set_defaults(command=report)


def report(options: argparse.Namespace) -> int:
    from benchmark.reports.reporting import export_searches, report_on, sort_folders
    from benchmark.reports.view import View

    runs, studies = sort_folders(options.runs)
    if options.hpbandster and not runs:
        raise InputError(
            f"{studies[0].path} is a study; report on it alone, with no option but --out, or beside a run."
        )
    chosen = tuple(options.method), tuple(options.dataset)
    view = View(options.reference, options.published, *chosen, dict(options.rename), options.literature)
    page = report_on(options.runs, options.out, view)
    print(f"Report: {page}")
    if options.hpbandster:
        print(f"Searches: {export_searches(runs, page.parent)}")
    return 0


def _pair(text: str) -> tuple[str, str]:
    old, sign, new = text.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form OLD=NEW")
    return old, new
