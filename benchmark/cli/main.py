"""Chooses the command, and turns errors into messages and exit statuses."""

import argparse
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from benchmark.cli import inspect, model, paper, run
from benchmark.cli.options import Command
from benchmark.errors import InputError, MethodError, WorkerLostError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_PURPOSE = "A benchmark for methods that predict with uncertainty, and for the tuners that tune them."
_RESUME = "Repeating `run`, `study` or `paper` keeps its finished trials; `fit` starts again."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`.")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="depthbench", description=_PURPOSE, allow_abbrev=False)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add(name: str, command: Command) -> argparse.ArgumentParser:
        own = commands.add_parser(name, help=command.__doc__, description=command.__doc__, allow_abbrev=False)
        own.set_defaults(command=command, parse=parser.parse_args)  # `paper` carries out other commands
        return own

    for module in (run, paper, model, inspect):
        module.add_commands(add)
    return parser


def dispatch(arguments: Sequence[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        options = make_parser().parse_args(arguments)
        return options.command(options)
    except InputError as error:
        return _fail(" ".join(str(error).splitlines()), BAD_INPUT)
    except MethodError as error:
        return _fail(str(error), FAILED)
    except WorkerLostError as error:
        cause, *details = str(error).splitlines()
        return _fail("\n".join([f"{cause} {_RESUME}", *details]), FAILED)
    except MemoryError:
        return _fail(f"This command ran out of memory; ask for less at a time. {_RESUME}", FAILED)
    except BrokenPipeError:
        return FAILED
    except OSError as error:
        place = f" ({error.filename})" if error.filename else ""
        return _fail(f"{error.strerror or error}{place}. Mend that, then repeat the command.", BAD_INPUT)
    except KeyboardInterrupt:
        print(f"Interrupted. {_RESUME}", file=sys.stderr)
        return INTERRUPTED


def _fail(message: str, status: int) -> int:
    print(f"error: {message}", file=sys.stderr)
    return status
