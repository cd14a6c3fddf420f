"""The `speed` command."""

import argparse

from benchmark.cli.options import AddCommand


def register(add: AddCommand) -> None:
    parser = add("speed", "Measure cohort training against plain PyTorch loops, on one core.")
    parser.add_argument("--seconds", type=float, default=3.0, help="time for each measurement (default: 3)")
    parser.add_argument("--driver", action="store_true", help="measure the driver of a large run instead")
    parser.set_defaults(command=speed)


def speed(options: argparse.Namespace) -> int:
    from benchmark.speed.driver import measure_driver
    from benchmark.speed.measure import measure
    from benchmark.terminal import print_table

    for section in [measure_driver(options.seconds)] if options.driver else measure(options.seconds):
        print(section.title)
        print_table(section.header, section.rows)
        print()
    return 0
