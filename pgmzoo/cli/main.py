"""Running a command, with errors as one line. Nothing heavy is imported before it runs."""

import os
import sys
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, redirect_stdout
from importlib import import_module
from typing import Any

from pgmzoo.cli.arguments import parse
from pgmzoo.cli.reports import leads

# Messages are written for Python. These phrases in them have a counterpart here.
_FLAGS = {
    "with header=": "with --header or --no-header",
    "with part=": "with --part",
    "in aside=": "with --id",
    "in text=": "with --text",
    'visible="auto"': "--units auto",
}
_HINTS = {
    "dividing pixels": "--divide-by 255",
    "binarize them": "--binarize",
    "must hold real numbers, but column": "--units auto for categories, or --id",
    "differs in most rows": "--id",
    "that the model lacks": "--id",
}


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse(arguments)
    try:
        with warnings.catch_warnings(), ExitStack() as stack:
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            if not leads():
                warnings.simplefilter("ignore")
                stack.enter_context(redirect_stdout(stack.enter_context(open(os.devnull, "w"))))
            module, function = options.run
            getattr(import_module(f"pgmzoo.cli.{module}"), function)(options)
            sys.stdout.flush()
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        sys.stdout = None
    except OSError as error:
        _report("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except (ValueError, MemoryError) as error:
        _report("error", str(error) or "out of memory")
        return 1
    except KeyboardInterrupt:
        _report("error", "interrupted")
        return 130
    return 0


def _report(level: str, message: Any) -> None:
    line = " ".join(str(message).split())
    for phrase, flag in _FLAGS.items():
        line = line.replace(phrase, flag)
    hints = "".join(f" (see {flag})" for phrase, flag in _HINTS.items() if phrase in line)
    print(f"pgmzoo: {level}: {line}{hints}", file=sys.stderr)
