"""Discriminative fine-tuning by backpropagation, and prediction."""

import math
from abc import abstractmethod
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal, Self

import torch
from torch import Generator, Tensor
from torch.nn.functional import cross_entropy

from pgmzoo.core.checks import check_choice, check_number
from pgmzoo.core.files import PathLike
from pgmzoo.core.labels import UNKNOWN, Classes
from pgmzoo.core.rows import Data, as_frame, as_tensor, by_parts, check_aligned, is_frame
from pgmzoo.core.streams import on_disk
from pgmzoo.evaluation.monitor import mean_of_losses
from pgmzoo.inference.adam import AdamLearner
from pgmzoo.inference.batches import Batches, Sample
from pgmzoo.inference.training import Schedule, train
from pgmzoo.models.checkpoints import Checkpoint
from pgmzoo.models.jobs import fitting
from pgmzoo.models.layered import LayeredModel
from pgmzoo.models.options import Options
from pgmzoo.models.predictor import Predictor

_BATCH = 100
_DROPOUT = {"classification": 0.3, "regression": 0.1}


@dataclass(frozen=True)
class Task:
    """What is predicted: `classes`, or else numbers of this `shape` for each row."""

    classes: Classes | None
    shape: list[int]
    names: list[str] | None = None

    @classmethod
    def of(cls, targets: Data, name: str) -> "Task":
        check_choice("task", name, _DROPOUT)
        if name == "classification":
            return cls(Classes.of(targets, "targets"), [])
        shape = list(_numbers(targets, "targets").shape)
        if len(shape) not in (1, 2) or 0 in shape:
            raise ValueError(f"targets must have shape (rows,) or (rows, outputs), not {shape}")
        return cls(None, shape[1:], list(map(str, targets.columns)) if is_frame(targets) else None)

    @property
    def outputs(self) -> int:
        return len(self.classes) if self.classes else math.prod(self.shape)

    def read(self, targets: Data, rows: int, name: str) -> Tensor:
        """Class codes or numbers, shape (rows, columns), in float64 and NaN where unknown."""
        if self.classes:
            codes = self.classes.encode(targets, rows, name).unsqueeze(1)
            return codes.double().where(codes != UNKNOWN, torch.nan)
        values = _numbers(targets, name)
        if list(values.shape) != [rows, *self.shape]:
            needed = rows, *self.shape
            raise ValueError(f"{name} has shape {tuple(values.shape)}, but the rows need {needed}")
        if values.isinf().any():
            raise ValueError(f"{name} has an infinite value")
        return values.view(rows, -1)

    def losses(self, outputs: Tensor, targets: Tensor) -> Tensor:
        """−log p(target) of each row, short of a constant."""
        if self.classes:
            return cross_entropy(outputs, targets[:, 0].long(), reduction="none")
        return (outputs - targets.nan_to_num()).where(~targets.isnan(), 0).square().sum(1) / 2


class FineTunable(LayeredModel):
    """A deep model from which a classifier or a regressor can be made."""

    predictor: Predictor
    _task: Task | None = None

    @property
    def classes(self) -> list[Any] | None:
        """The labels that `predict` chooses from, in the order of `predict_proba`'s columns."""
        classes = self._task.classes if self._task else self._generative_classes()
        return list(classes.values) if classes else None

    def fine_tune(
        self,
        data: Data,
        targets: Data,
        task: str = "classification",
        *,
        valid: tuple[Data, Data] | Literal[False] | None = None,
        weights: Data = None,
        dropout: float | None = None,
        epochs: float | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        schedule: str | Schedule = "linear",
        weight_decay: float | None = None,
        early_stopping: bool = True,
        time_limit: float | None = None,
        progress: bool | None = None,
        checkpoint: PathLike | Checkpoint | None = None,
        seed: int | None = None,
    ) -> Self:
        """Train a copy of the upward weights to predict `targets`, and return the model.

        The generative weights stay as they are, and each call begins from them anew: so from a
        random start if there has been no `fit`. The other options are those of `RBM.fit`.

        Args:
            data: Shape (rows, n_visible). Values between 0 and 1 are read as they are.
            targets: For each row a class, or for "regression" one or several numbers. Rows whose
                target is None or NaN are left out.
            task: "classification" or "regression".
            valid: Rows and their targets, for early stopping. By default a tenth of the labelled
                rows is held out, if there are at least 100. False trains on them all.
            dropout: The share of a wide layer's units left out of each update: 0.3, or 0.1 for
                regression.
            batch_size: Rows per update: 100.
            learning_rate: Adam's largest step: 0.01, and less for wide layers.
        """
        options = Options.among(locals())
        wanted = Task.of(targets, task)
        dropout = _DROPOUT[task] if dropout is None else dropout
        check_number("dropout", dropout, zero=True, below=1)
        if (
            valid is not None
            and valid is not False
            and not (type(valid) is tuple and len(valid) == 2)
        ):
            raise ValueError("valid must be a pair: (rows, their targets)")
        with self._unchanged_if_refused():
            sample, held = self._labelled(wanted, data, targets, weights, valid)
            if valid is None and early_stopping:
                sample, held = sample.split()
            standard = torch.cat([self.predictor.shift, self.predictor.scale]).tolist()
            units = [f"{number:.6g}" for number in standard]
            options = replace(options, arguments=options.arguments | {"targets": units})
            with fitting(self, options, sample, held) as (options, generator):
                self._backpropagate(sample, held, dropout, options, generator)
        return self

    def _labelled(
        self, wanted: Task, data: Data, targets: Data, weights: Data, valid: Any
    ) -> tuple[Sample, Sample | None]:
        """Make a new predictor, and tables of its inputs beside the targets."""
        columns = self._settle(on_disk(data), weights)
        if columns.encodes:  # The units must be settled before a predictor can be made of them.
            self._adopt(columns)
        self._check_finite()
        predictor, like = self._new_predictor(wanted.outputs), self._like

        def labelled(rows: Data, targets: Data, weights: Data, name: str) -> Sample:
            check_aligned(rows, targets, "targets")
            check_aligned(rows, weights, "weights")
            rows = self._stretched(columns.read(on_disk(rows), name, grey=True)).to(like)
            values = wanted.read(targets, len(rows), "targets").to(rows.device)
            shares = Sample.of(rows, weights).weights
            known = ~values.isnan().all(1) & (shares > 0)
            if not known.any():
                raise ValueError(f"no row of {name} has a target")
            if not wanted.classes:
                if name == "data":
                    predictor.standardise(values[known])
                values = (values - predictor.shift.to(values)) / predictor.scale.to(values)
            table = torch.cat([predictor.inputs(rows[known]), values[known].to(rows)], dim=1)
            return Sample(table, shares[known], binary=False)

        sample = labelled(data, targets, weights, "data")
        held = labelled(valid[0], valid[1], None, "valid") if valid else None
        self.columns, self.predictor, self._task = columns, predictor, wanted
        return sample, held

    def predict(self, x: Data) -> Any:
        """Each row's likeliest class, in the form in which labels were given, or its numbers.

        After `fine_tune` this uses its network, and otherwise a DBN's label units.
        """
        outputs, task = self._outputs(x), self._task
        if classes := task.classes if task else self._generative_classes():
            return classes.decode(outputs.argmax(1), x)
        assert task is not None
        values = outputs.double() * self.predictor.scale + self.predictor.shift
        if not is_frame(x):
            return values.view(-1, *task.shape)
        frame = as_frame(values, task.names, x.index)
        return frame if task.shape else frame[0].rename(None)

    def predict_proba(self, x: Data) -> Any:
        """The probability of each of `classes`, shape (rows, classes)."""
        if self._task and not self._task.classes:
            raise ValueError("this model was fine-tuned for regression, so it has no classes")
        shares = self._outputs(x).softmax(1)
        return as_frame(shares, self.classes, x.index) if is_frame(x) else shares

    @abstractmethod
    def _new_predictor(self, outputs: int) -> Predictor: ...

    def _generative_classes(self) -> Classes | None:
        return None

    def _class_logits(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    @torch.no_grad()
    def _outputs(self, x: Data) -> Tensor:
        if not self._task and not self._generative_classes():
            also = ", or fit with labels=" if self.family == "dbn" else ""
            raise ValueError(f"this model has learned no labels; call fine_tune first{also}")
        self._check_finite()
        like, rows = self._like, self._read(x, grey=True, missing=False)

        def outputs(x: Tensor) -> Tensor:
            return self.predictor(self.predictor.inputs(x)) if self._task else self._class_logits(x)

        return by_parts(outputs, rows, like, max(self.layers.values()))

    def _backpropagate(
        self,
        data: Sample,
        valid: Sample | None,
        dropout: float,
        options: Options,
        generator: Generator,
    ) -> None:
        predictor, task, like = self.predictor, self._task, self.predictor.centres
        assert task is not None
        width = data.rows.shape[1] - (1 if task.classes else task.outputs)
        predictor.centre_on(data.draw(2000, generator).to(like)[:, :width])
        batches = Batches(data, options.batch_size or _BATCH, like, generator)
        scored = (valid or data).scored(5000, generator)

        def losses(table: Tensor, dropout: float = 0.0) -> Tensor:
            table = table.to(like)
            return task.losses(predictor(table[:, :width], dropout, generator), table[:, width:])

        plan = options.plan(
            batches,
            validated=valid is not None,
            rate=min(0.01, 0.1 / math.sqrt(max(self.layers.values()))),
            decay=lambda update, done: options.weight_decay or 0.0,
            updates=int(min(max(1000, 50 * batches.per_epoch), 20_000)),
            block=8,
            check_gap=50,
        )
        parameters = list(predictor.parameters())
        learner = AdamLearner(
            lambda table, _: losses(table, dropout),
            lambda: 0.0,
            [parameter.requires_grad_() for parameter in parameters],
            list(predictor.weights),
            batches,
        )
        stage = "classification" if task.classes else "regression"
        train(
            learner,
            batches,
            lambda _: mean_of_losses(losses, scored),
            plan,
            self.history,
            {"stage": stage, "dropout": dropout},
        )

    def _additions(self) -> dict[str, Any]:
        return {"task": self._task and asdict(self._task)}

    def _rebuild(self, description: dict[str, Any]) -> None:
        if task := description["task"]:
            self._task = Task(
                task["classes"] and Classes(**task["classes"]), task["shape"], task.get("names")
            )
            self.predictor = self._new_predictor(self._task.outputs)


def _numbers(targets: Data, name: str) -> Tensor:
    return as_tensor(targets, name, precise=True)
