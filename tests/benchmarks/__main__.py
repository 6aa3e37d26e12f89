"""Memobase's benchmarks. Each prints Markdown. With no name, those of speed run in turn.

`NAME --help` shows the options of one. An option goes to each chosen benchmark that has it.
"""

import argparse
import os
import signal
import sys
import time
from importlib import import_module
from itertools import takewhile
from multiprocessing import get_context

# Each is a module with `run(options)`, and perhaps `add_arguments(parser)` and `SMALL`, its defaults under --small.
SPEED = "interfaces scale v1 feed startup console imports import_memobase upkeep masking".split()  # noqa: SIM905
BY_NAME = "recall cost peers answers real_model grounding hosts soak limits generated_requests".split()  # noqa: SIM905
# Keeps one that hangs from holding up the rest of the default run.
PATIENCE_SECONDS = 600


def benchmark(name):
    return import_module(f"{__package__}.{name}")


def new_parser(name, description):
    parser = argparse.ArgumentParser(
        f"python -m {__package__} {name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--small", action="store_true", help="a quick trial, whose figures mean little")
    return parser


def listing(title, names):
    return "\n".join([title, *(f"  {name:20}{benchmark(name).__doc__.splitlines()[0]}" for name in names)])


def parse(name, arguments):
    """Its options, and the arguments that are not its own."""
    module = benchmark(name)
    parser = new_parser(name, module.__doc__)
    if hasattr(module, "add_arguments"):
        module.add_arguments(parser)
    if "--small" in arguments:
        parser.set_defaults(**getattr(module, "SMALL", {}))
    return parser.parse_known_args(arguments)


def succeeds(name, options, patience):
    """Each has its own process, as Django's settings are read once and memory would carry over."""
    print(f"## {name}\n\n{benchmark(name).__doc__.splitlines()[0]}\n", flush=True)
    process, started = get_context("spawn").Process(target=benchmark(name).run, args=[options]), time.monotonic()
    process.start()
    process.join(patience)
    if process.is_alive():
        os.kill(process.pid, signal.SIGINT)
        process.join()
    outcome = "**Failed** after" if process.exitcode else "Took"
    print(f"{outcome} {time.monotonic() - started:.0f} s.\n", flush=True)
    return not process.exitcode


def main(arguments):
    names = list(takewhile((SPEED + BY_NAME).__contains__, arguments))
    arguments, parser = arguments[len(names) :], new_parser("[NAME ...]", __doc__)
    if not names and {"-h", "--help"} & set(arguments):
        parser.epilog = f"{listing('speed:', SPEED)}\n\n{listing('only by name:', BY_NAME)}"
        return parser.print_help()
    parsed = {name: parse(name, arguments) for name in names or SPEED}
    if unknown := [word for word in arguments if all(word in rest for _, rest in parsed.values())]:
        parser.error(f"no such benchmark or option: {' '.join(unknown)}")
    os.environ["PYTHONUNBUFFERED"] = "1"
    patience = None if names else PATIENCE_SECONDS
    failed = [name for name, (options, _) in parsed.items() if not succeeds(name, options, patience)]
    return f"Failed: {', '.join(failed)}" if failed else None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
