"""Arguments, and errors as one line. Nothing heavy is imported until a command runs."""

import argparse
import re
import sys
import warnings
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NoReturn

_SCORING = "auto (default), exact or ais; dbm, bm: also elbo; sbn, dbn: also elbo, importance"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        from pgmzoo.cli import commands, demo

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report("warning", message)
            (demo.run if options.command == "demo" else getattr(commands, options.command))(options)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        sys.stdout = None
    except OSError as error:
        _report("error", f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except (ValueError, MemoryError) as error:
        _report("error", error)
        return 1
    except KeyboardInterrupt:
        _report("error", "interrupted")
        return 130
    return 0


def _report(level: str, message: Any) -> None:
    print(f"pgmzoo: {level}: {' '.join(str(message).split())}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="pgmzoo", description="Boltzmann machines and belief nets.")
    parser.add_argument("--version", action="version", version=version("pgmzoo"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        added.add_argument("--seed", type=int, help="repeat a result")
        return added

    demo = command("demo", "fit a model to small digits, score it and draw it")
    _add_output(demo, "the picture (default: pgmzoo-demo.png, numbered if that exists)")

    fit = command("fit", "fit a model to a data file and save it")
    kinds = ["bernoulli", "spin", "gaussian", "categorical", "multinomial", "auto"]
    families = ["rbm", "sbn", "dbn", "dbm", "bm"]
    fit.add_argument(
        "family",
        choices=families,
        type=str.lower,
        help="the kind of model; bm is a Boltzmann machine with all edges",
    )
    _add_data(fit, "training rows; values between 0 and 1 are probabilities")
    _add_output(fit, "the model file to write", required=True)
    add = fit.add_argument
    add(
        "--hidden",
        type=_sizes,
        nargs="+",
        metavar="N",
        help="hidden units (default: 64, bm: 0); for a deep model, of each layer upwards",
    )
    add(
        "--units",
        "--visible",
        choices=kinds,
        default="bernoulli",
        type=str.lower,
        help="the columns' kind; bm: the first two",
    )
    add("--valid", metavar="FILE", help="rows for early stopping (default: a tenth of the data)")
    add(
        "--method",
        type=str.lower,
        help="rbm, dbm, bm: exact, cd, pcd (default) or pt; "
        "rbm: also ip; bm: also pseudo-likelihood; "
        "sbn: exact, gibbs, wake-sleep, nvil, rws (default) or vimco; "
        "dbn: up-down, rws (default) or vimco, or an RBM's method to pretrain only",
    )
    add("--pretraining", type=str.lower, help="dbm: 2009 (default), 2012, naive, bottom or none")
    add("--particles", type=int, metavar="N", help="a guide's draws per row")
    add("--k", "-k", type=int, metavar="N", help="Gibbs sweeps per update")
    add("--epochs", type=float, metavar="N", help="passes over the data")
    add("--batch-size", type=int, metavar="N", help="rows per update")
    add("--learning-rate", type=float, metavar="RATE", help="the largest step")
    add("--weight-decay", type=float, metavar="DECAY", help="the penalty on squared weights")
    add("--sparsity-target", type=float, metavar="SHARE", help="an RBM's mean hidden activity")
    add("--time-limit", type=float, metavar="SECONDS", help="fit the schedule into this time")

    evaluate = command("evaluate", "print a model's mean log-likelihood on a data file")
    evaluate.add_argument("model", help="a model file")
    _add_data(evaluate, "rows; empty cells are summed out")
    add = evaluate.add_argument
    add("--method", type=str.lower, help=_SCORING)
    add("--particles", type=int, metavar="N", help="a guide's draws per row")
    add("--chains", type=int, metavar="N", help="fix the number of AIS chains")
    add("--steps", type=int, metavar="N", help="fix the number of AIS rungs")
    add("--budget", type=int, metavar="SWEEPS", help="how long AIS may go on")
    add("--json", action="store_true", help="print the estimate as JSON")

    sample = command("sample", "draw rows from a model")
    add = sample.add_argument
    add("model", help="a model file")
    add("-n", "--n", "--count", type=int, default=16, help="how many rows (default: 16)")
    add("--method", type=str.lower, help="auto (default), exact or tempered; not for an SBN")
    add("--lengths", type=int, metavar="WORDS", help="the length of documents")
    add("--label", metavar="CLASS", help="draw this class, from a DBN with label units")
    add("--budget", type=int, metavar="SWEEPS", help="how long annealing may go on")
    _add_output(sample, "a .csv, .tsv, .amat, .idx or .npy file, or .gz (default: print CSV)")

    compare = command("compare", "score several models on one data file, side by side")
    add = compare.add_argument
    add("models", nargs="+", metavar="model", help="model files")
    _add_data(compare, "rows")
    add("--method", type=str.lower, help=_SCORING)
    add("--json", action="store_true", help="print the table as JSON")
    return parser


def _sizes(text: str) -> list[int]:
    if not re.fullmatch(r"-?\d+(,\d+)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of units")
    return [int(size) for size in text.split(",")]


def _add_data(parser: argparse.ArgumentParser, what: str) -> None:
    add = parser.add_argument
    add("data", help=f"{what}: CSV, .amat, IDX or .npy, gzipped or not")
    add("--divide-by", type=float, metavar="N", help="rescale the values: 255 for pixels")
    add(
        "--binarize",
        choices=["threshold", "sample"],
        help="turn grey values into 1 from 0.5 up, or into 1 with that probability",
    )


def _add_output(parser: argparse.ArgumentParser, what: str, required: bool = False) -> None:
    parser.add_argument("--out", "-o", metavar="FILE", required=required, help=what)
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
