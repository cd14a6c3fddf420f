"""The `study` command."""

import argparse
from pathlib import Path

from benchmark.cli.options import AddCommand, add_run_options, worker_options
from benchmark.studies import STUDIES


def register(add: AddCommand) -> None:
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
