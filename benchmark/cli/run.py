"""The commands that make results, and their report: `run`, `score`, `study` and `report`."""

import argparse
from pathlib import Path

from benchmark.cli.options import AddCommand, add_file_flags, add_flags, add_worker_flags, keywords
from benchmark.errors import InputError
from benchmark.execution.loading import load
from benchmark.options import SEVERAL, ReportOptions, RunOptions, listed
from benchmark.reading.options import as_path
from benchmark.studies import STUDIES


def add_commands(add: AddCommand) -> None:
    parser = add("run", run)
    add_flags(parser, "method", required=True)
    add_flags(parser.add_mutually_exclusive_group(required=True), "suite", "dataset")
    add_flags(parser, "splits", "tuner", "settings-from", "train-images", "out", "preset")
    add_flags(parser, "seed", help="seeds all that is random; several repeat the run", **SEVERAL)
    add_flags(parser, "dry-run", "bf16")
    add_worker_flags(parser)
    add_file_flags(parser, splits=True)

    parser = add("score", score)
    columns = "a table with dataset, split and index, and then mean and std or another form's columns"
    parser.add_argument("file", type=Path, metavar="FILE", help=columns)
    parser.add_argument("--name", required=True, help="of the method")
    add_flags(parser, "out", required=True, help="a new run, or one to add to")
    own = "your own data sets that FILE names; built-in ones need no mention"
    add_flags(parser, "dataset", metavar="PATH", help=own)
    add_flags(parser, "suite", metavar="FILE", help="your own suite that lists them")
    add_flags(parser, "preset", "seed")
    add_file_flags(parser, splits=True)

    parser = add("study", study)
    parser.add_argument("name", choices=STUDIES, metavar="NAME", help=", ".join(STUDIES))
    add_flags(parser, "out", help="default: results/runs/NAME-PRESET")
    add_flags(parser, "preset", "seed", "dry-run")
    add_worker_flags(parser)
    group = parser.add_argument_group("shift, ood, truncation, width and width-mlp")
    runs = (
        "shift and ood score the models of these runs on images; the others use one run's winners as settings"
    )
    group.add_argument("--run", type=Path, default=[], metavar="DIR", help=runs, **SEVERAL)
    add_flags(group, "dataset", "method", default=[], help="as for `run`")
    add_flags(group, "train-images", help="as for `run`; not for shift or ood")
    repeats = "the networks at each point, each with its own seed; not for shift or ood"
    group.add_argument("--repeats", type=int, metavar="N", help=repeats)

    parser = add("report", report)
    parser.add_argument("runs", nargs="+", type=Path, metavar="DIR")
    add_flags(parser, "out", "reference", "published", "literature", of=ReportOptions)
    add_flags(parser, "method", of=ReportOptions, dest="methods")
    add_flags(parser, "dataset", of=ReportOptions, dest="datasets")
    add_flags(parser, "rename", of=ReportOptions, type=_old_and_new, **SEVERAL)
    export = "also export the searches in hpbandster's format"
    parser.add_argument("--hpbandster", action="store_true", help=export)


def run(arguments: argparse.Namespace) -> int:
    """Tune, retrain and score methods on data sets. Repeating the command resumes it."""
    from benchmark.api import run_loading

    scores = run_loading(RunOptions(**keywords(arguments)), load)
    return 0 if "dry_run" in arguments or (scores["status"] == "ok").all() else 1


def score(arguments: argparse.Namespace) -> int:
    """Score predictions that were made elsewhere, into a run that merges with others."""
    from benchmark.api import conclude
    from benchmark.runs.external import score_file
    from benchmark.store.folder import RunFolder, refuse_other_protocol
    from benchmark.terminal import plain_console

    options = RunOptions((), **keywords(arguments))
    folder = RunFolder(arguments.out.expanduser())
    refuse_other_protocol(folder.path)
    conclude(score_file(arguments.file, arguments.name, folder, options), folder, plain_console())
    return 0


def study(arguments: argparse.Namespace) -> int:
    """Run one of the paper's further experiments. Repeating the command resumes it."""
    load("benchmark.studies.study")
    from benchmark.reports.reporting import report_study
    from benchmark.store.folder import default_folder
    from benchmark.store.study_folder import StudyFolder
    from benchmark.studies.study import Subjects, run_study

    options = RunOptions(**keywords(arguments))
    name, preset, seed = arguments.name, str(options.preset), options.seeds[0]
    out = as_path(options.out) or default_folder(f"{name}-{preset}" + (f"-seed{seed}" if seed else ""))
    runs = tuple(path.expanduser() for path in arguments.run)
    chosen = listed(options.dataset), listed(options.method)
    subjects = Subjects(runs, *chosen, options.train_images, arguments.repeats)
    run_study(name, subjects, preset, seed, out, options, options.dry_run)
    if not options.dry_run:
        print(f"Report: {report_study(StudyFolder(out), out)}")
    return 0


def report(arguments: argparse.Namespace) -> int:
    """Rebuild the report of a study, or of runs merged with any studies. Trains nothing."""
    load("analysis.report.run")
    from benchmark.reports import reporting

    runs, studies = reporting.sort_folders(arguments.runs)
    if arguments.hpbandster and not runs:
        raise InputError(
            f"{studies[0].path} is a study; report on it alone, with no option but --out, or beside a run."
        )
    page = reporting.report(**keywords(arguments, ReportOptions))
    print(f"Report: {page}")
    if arguments.hpbandster:
        print(f"Searches: {reporting.export_searches(runs, page.parent)}")
    return 0


def _old_and_new(text: str) -> tuple[str, str]:
    old, sign, new = text.partition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form OLD=NEW")
    return old, new
