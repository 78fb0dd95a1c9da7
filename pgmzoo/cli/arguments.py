"""The commands, their options and their help."""

import argparse
import re
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any, NoReturn

_SCORING = "auto (default), exact or ais; dbm, bm: also elbo; sbn, dbn: also elbo, importance"
_FAMILIES = ["rbm", "sbn", "dbn", "dbm", "bm", "autoencoder", "hopfield"]
_KINDS = ["bernoulli", "spin", "gaussian", "categorical", "multinomial", "auto"]
_MODEL = "a model file, a .bif or .uai file, or a name from `pgmzoo list`"


class _Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def parse(arguments: Sequence[str] | None) -> Namespace:
    """The options; `run` names the module and the function that take them."""
    parser = _Parser(prog="pgmzoo", description="Boltzmann machines and belief nets.")
    parser.add_argument("--version", action="version", version=version("pgmzoo"))
    commands = parser.add_subparsers(dest="command", required=True, metavar="command")
    for declare in _demo, _fit, _evaluate, _compare, _sample, _row_commands, _networks:
        declare(commands)
    _command(commands, "list", "listing.list_zoo", "show the pretrained models", "--json", False)
    return parser.parse_args(arguments)


def _command(
    commands: Any, name: str, run: str, summary: str, example: str, computes: bool = True
) -> ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=f"{summary[0].upper()}{summary[1:]}.",
        epilog=f"example: pgmzoo {name} {example}",
    )
    parser.set_defaults(run=run.split("."))
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    if computes:
        parser.add_argument("--seed", type=int, help="repeat a result")
        parser.add_argument("--device", default="cpu", help="cpu (default), cuda or cuda:N")
    return parser


def _demo(commands: Any) -> None:
    summary = "fit four kinds of model to small digits, compare them and draw their samples"
    demo = _command(commands, "demo", "demo.run", summary, "--out tour.png")
    _add_output(demo, "the picture (default: pgmzoo-demo.png, numbered if that exists)")
    demo.add_argument("--epochs", type=float, metavar="N", help="passes over the data in a stage")


def _fit(commands: Any) -> None:
    example = "rbm survey.csv --units auto --id name --out survey.safetensors"
    fit = _command(commands, "fit", "fitting.fit", "fit a model to a data file", example)
    add = fit.add_argument
    add("family", choices=_FAMILIES, type=str.lower, help="bm is a machine with all edges")
    _add_data(fit, "training rows; values between 0 and 1 are probabilities")
    _add_output(fit, "the model file to write", required=True)
    add = fit.add_argument_group("the model").add_argument
    layers = "hidden units (default: 64, bm: 0); for a deep model, of each layer upwards"
    add("--hidden", type=_sizes, nargs="+", metavar="N", help=layers)
    kinds = "the columns' kind (default: bernoulli; bm: or spin); auto finds each column's own"
    add("--units", "--visible", choices=_KINDS, type=str.lower, help=kinds)
    add("--labels", metavar="FILE", help="dbn: a class for each row, in place of --label")
    add = fit.add_argument_group("training").add_argument
    add("--valid", metavar="FILE", help="rows for early stopping (default: a tenth of the data)")
    add("--valid-part", metavar="NAME", help="their sheet, array or variable (default: --part)")
    add(
        "--method",
        type=str.lower,
        help="rbm, dbm, bm: exact, cd, pcd (default) or pt; "
        "rbm: also ip; bm: also pseudo-likelihood; "
        "sbn: exact, gibbs, wake-sleep, nvil, rws (default) or vimco; "
        "dbn: up-down, rws (default) or vimco, or an RBM's method to pretrain only; "
        "hopfield: pseudo-inverse (default) or hebbian",
    )
    pretraining = "dbm: 2009 (default), 2012, naive, bottom or none; autoencoder: none"
    add("--pretraining", type=str.lower, help=pretraining)
    add("--particles", type=int, metavar="N", help="a guide's draws per row")
    add("--k", "-k", type=int, metavar="N", help="Gibbs sweeps per update")
    add("--epochs", type=float, metavar="N", help="passes over the data")
    add("--batch-size", type=int, metavar="N", help="rows per update")
    add("--learning-rate", type=float, metavar="RATE", help="the largest step")
    add("--weight-decay", type=float, metavar="DECAY", help="the penalty on squared weights")
    add("--sparsity-target", type=float, metavar="SHARE", help="an RBM's mean hidden activity")
    add("--time-limit", type=float, metavar="SECONDS", help="fit the schedule into this time")
    add("--checkpoint", metavar="FILE", help="save progress here, and resume from it if it exists")


def _evaluate(commands: Any) -> None:
    summary, example = "print a model's mean log-likelihood on a data file", "rbm-mnist test.amat"
    evaluate = _command(commands, "evaluate", "scoring.evaluate", summary, example)
    add = evaluate.add_argument
    add("model", help=_MODEL)
    _add_data(evaluate, "rows; empty cells are summed out")
    add("--method", type=str.lower, help=_SCORING)
    add("--particles", type=int, metavar="N", help="a guide's draws per row")
    add("--chains", type=int, metavar="N", help="fix the number of AIS chains")
    add("--steps", type=int, metavar="N", help="fix the number of AIS rungs")
    add("--budget", type=int, metavar="SWEEPS", help="how long AIS may go on")


def _compare(commands: Any) -> None:
    summary, example = "score several models side by side", "rbm-mnist dbn-mnist test.amat"
    compare = _command(commands, "compare", "scoring.compare", summary, example)
    compare.add_argument("models", nargs="+", metavar="model", help=_MODEL)
    _add_data(compare, "rows")
    compare.add_argument("--method", type=str.lower, help=_SCORING)


def _sample(commands: Any) -> None:
    example = "rbm-mnist -n 100 --out digits.npy"
    sample = _command(commands, "sample", "rows.sample", "draw rows from a model", example)
    add = sample.add_argument
    add("model", help=_MODEL)
    add("-n", "--n", "--count", type=int, default=16, help="how many rows (default: 16)")
    add("--method", type=str.lower, help="auto (default), exact or tempered; not for an SBN")
    add("--lengths", type=int, metavar="WORDS", help="the length of documents")
    add("--label", metavar="CLASS", help="draw this class, from a DBN with label units")
    add("--budget", type=int, metavar="SWEEPS", help="how long annealing may go on")
    _add_rows_output(sample)


def _row_commands(commands: Any) -> None:
    def command(name: str, summary: str) -> Any:
        example = "m.safetensors rows.csv --id name --out new.csv"
        parser = _command(commands, name, f"rows.{name}", summary, example)
        parser.add_argument("model", help=_MODEL)
        _add_data(parser, "rows")
        _add_rows_output(parser)
        return parser.add_argument

    add = command("impute", "fill in the empty cells of a data file")
    add("--method", type=str.lower, help="mean (default), or sample to draw a row's cells together")
    add = command("transform", "turn rows into hidden features, or an autoencoder's codes")
    add("--layer", help="h1, h2 and so on (default: the top one)")
    command("reconstruct", "pass rows through the hidden units and back")
    command("predict", "give each row its class, by a model that has learned labels")
    add = command("recall", "let rows fall into the patterns of a Hopfield net")
    add("--steps", type=int, metavar="N", help="the most sweeps (default: until nothing changes)")


def _networks(commands: Any) -> None:
    summary = "print a variable's probabilities in a Bayesian network"
    example = "asia.bif lung --given smoke=yes xray=yes"
    add = _command(commands, "query", "scoring.query", summary, example).add_argument
    add("model", help="a .bif file, or a saved network")
    add("variable", help="the variable to ask about")
    evidence: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    add("--given", "--evidence", metavar="NAME=STATE", help="what was observed", **evidence)
    add("--method", type=str.lower, help="exact (default), gibbs or mean-field")
    summary = "find a short tour with a travelling salesman's net"
    add = _command(commands, "solve", "scoring.solve", summary, "burma14.tsp").add_argument
    add("model", help="a .tsp file")
    add("--steps", type=int, metavar="N", help="sweeps of annealing")


def _sizes(text: str) -> list[int]:
    if not re.fullmatch(r"-?\d+(,\d+)*", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of units")
    return [int(size) for size in text.split(",")]


def _add_data(parser: ArgumentParser, what: str) -> None:
    formats = "CSV, TSV, .amat, .xlsx, Parquet, .npy, .npz, .mat, IDX or FASTA, gzipped or not"
    parser.add_argument("data", help=f"{what}: {formats}")
    add = parser.add_argument_group("reading the data").add_argument
    columns: dict[str, Any] = {"action": "append", "default": [], "metavar": "COLUMN"}
    aside = "a column to carry along, not model; without a header, count from 0 (may be repeated)"
    add("--id", "--aside", help=aside, **columns)
    add("--label", metavar="COLUMN", help="the classes: set aside too, but `fit dbn` learns them")
    add("--text", help="a column of categories that look like numbers (may be repeated)", **columns)
    header = "whether the first line names the columns (default: work it out)"
    add("--header", action=argparse.BooleanOptionalAction, help=header)
    add("--part", "--sheet", metavar="NAME", help="the sheet, array or variable to read")
    add("--divide-by", type=float, metavar="N", help="rescale the values: 255 for pixels")
    add(
        "--binarize",
        choices=["threshold", "sample"],
        help="turn grey values into 1 from 0.5 up, or into 1 with that probability",
    )


def _add_rows_output(parser: ArgumentParser) -> None:
    formats = ".csv, .tsv, .amat, .xlsx, .parquet, .fasta, .idx or .npy"
    _add_output(parser, f"a {formats} file, or .gz (default: print CSV)")


def _add_output(parser: ArgumentParser, what: str, required: bool = False) -> None:
    parser.add_argument("--out", "-o", metavar="FILE", required=required, help=what)
    parser.add_argument("--force", action="store_true", help="replace the file if it exists")
