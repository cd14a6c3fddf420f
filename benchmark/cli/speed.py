"""The `speed` command."""

import argparse
import math

from benchmark.cli.options import AddCommand
from benchmark.errors import InputError


def register(add: AddCommand) -> None:
    parser = add(
        "speed", "Measure training on one core, against the core's peak and against JAX if it is installed."
    )
    parser.add_argument("--seconds", type=float, default=3.0, help="time for each measurement (default: 3)")
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument(
        "--run", nargs="+", metavar="DATASET", help="measure whole quick runs of bpd, with one worker and two"
    )
    instead.add_argument("--images", action="store_true", help="measure the CNN")
    instead.add_argument(
        "--gpu", action="store_true", help="measure tables and the CNN on a GPU, beside all cores"
    )
    instead.add_argument("--driver", action="store_true", help="measure the driver of a large run")
    instead.add_argument("--objective", metavar="DATASET", help="measure calls of benchmark.objective")
    instead.add_argument("--fit", action="store_true", help="measure the fit and predict commands")
    parser.set_defaults(command=speed)


def speed(options: argparse.Namespace) -> int:
    from benchmark.speed.driver import measure_driver
    from benchmark.speed.gpu import measure_gpu
    from benchmark.speed.objective import measure_objective
    from benchmark.speed.own_table import measure_own_table
    from benchmark.speed.steps import measure_images, measure_steps
    from benchmark.speed.whole_run import measure_run
    from benchmark.terminal import print_table

    if not 0 <= options.seconds < math.inf or (options.driver and not options.seconds):
        raise InputError(f"--seconds must be a positive number, not {options.seconds}.")
    if options.run:
        sections = measure_run(options.run)
    elif options.driver:
        sections = measure_driver(options.seconds)
    elif options.objective:
        sections = measure_objective(options.objective)
    elif options.fit:
        sections = measure_own_table()
    elif options.gpu:
        sections = measure_gpu(options.seconds)
    else:
        sections = (measure_images if options.images else measure_steps)(options.seconds)
    for section in sections:
        print(section.title)
        print_table(section.header, section.rows)
        print(flush=True)
    return 0
