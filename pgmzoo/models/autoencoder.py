"""The deep autoencoder."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, Self, cast

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from pgmzoo.core.checks import check_choice, check_number
from pgmzoo.core.columns import Columns
from pgmzoo.core.files import PathLike
from pgmzoo.core.randomness import make_generator
from pgmzoo.core.rows import Data, as_frame, as_tensor, by_parts, chunks, is_frame
from pgmzoo.core.scales import Scales
from pgmzoo.inference.batches import Sample
from pgmzoo.inference.training import Schedule
from pgmzoo.models import autoencoder_fitting
from pgmzoo.models.checkpoints import Checkpoint
from pgmzoo.models.jobs import fitting
from pgmzoo.models.layered import stacked_layers
from pgmzoo.models.options import Options
from pgmzoo.models.sigmoid_stack import SigmoidStack
from pgmzoo.models.visible import VisibleModel


class DeepAutoencoder(VisibleModel):
    """A deep autoencoder (Hinton, Salakhutdinov 2006): sigmoid layers around a linear code.

    Args:
        sizes: The encoder's layers, from the columns to the code. The decoder mirrors them.
        visible: The output and its loss. "bernoulli" is for values from 0 to 1, by cross-entropy;
            "gaussian" for any numbers, by squared error; and "multinomial" for word counts, by the
            cross-entropy of a softmax.

    Attributes:
        encoder, decoder: The two halves, each with its `weights` and `biases`.
        history: The record of its fits. The "log_likelihood" of fine-tuning is minus the loss.

    Example:
        >>> import pgmzoo as pz
        >>> line = [[1, 2], [2, 4], [3, 6]]
        >>> net = pz.DeepAutoencoder([2, 1], "gaussian").fit(line, seed=0)
        >>> net.reconstruct([[4, 8]]).round().tolist()
        [[4.0, 8.0]]
    """

    family = "autoencoder"
    word_weights: Tensor

    def __init__(self, sizes: Sequence[int], visible: Any = "bernoulli") -> None:
        self.sizes = list(stacked_layers(sizes).values())
        super().__init__(self.sizes[0], visible)
        check_choice("units", self.visible, ["bernoulli", "gaussian", "multinomial"])
        self.scales, generator = Scales(None), make_generator(0)
        self.encoder = SigmoidStack(self.sizes, generator)
        self.decoder = SigmoidStack(self.sizes[::-1], generator)
        self.register_buffer("word_weights", torch.ones(self.n_visible * self._counts_words))

    def fit(
        self,
        data: Data,
        *,
        valid: Data | Literal[False] = None,
        weights: Data = None,
        pretraining: bool = True,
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
        """Pretrain a stack of RBMs, unroll and untie it, fine-tune, and return the model.

        A second call only fine-tunes. `epochs` counts for each stage, and `time_limit` for all. The
        other options are those of `RBM.fit`, and apply to the fine-tuning, which uses Adam.

        Args:
            pretraining: False begins at random, as a net with no sigmoid layer always does.
            dropout: The share of the inputs left out of each update: none, or half of the words.
        """
        options = Options.among(locals())
        dropout = 0.5 * self._counts_words if dropout is None else dropout
        check_number("dropout", dropout, zero=True, below=1)
        with self._unchanged_if_refused():
            train, held = self._training_data(data, valid, weights, early_stopping, missing=False)
            with fitting(self, options, train, held) as (options, generator):
                if (new := self._untrained()) and self._counts_words:
                    self._weigh_words(train)
                if new and pretraining and len(self.sizes) > 2:
                    autoencoder_fitting.pretrain(self, train, options, generator)
                last = options.stage(1)
                autoencoder_fitting.fine_tune(self, train, held, new, dropout, last, generator)
        return self

    def transform(self, x: Data) -> Any:
        """The codes, shape (rows, sizes[-1])."""
        codes = self._by_parts(self._read(x, grey=True, missing=False), self._encode)
        return as_frame(codes, self._code_names, x.index) if is_frame(x) else codes

    def inverse_transform(self, codes: Data) -> Any:
        """The rows that these codes stand for; for documents, the shares of the damped counts."""
        named = is_frame(codes) and set(codes.columns) == set(self._code_names)
        rows = as_tensor(codes[self._code_names] if named else codes, "codes")
        if rows.ndim != 2 or rows.shape[1] != self.sizes[-1] or not rows.isfinite().all():
            raise ValueError(f"codes must be finite, and of shape (rows, {self.sizes[-1]})")
        decoded = self._written(self._by_parts(rows, self._decode))
        return decoded.set_axis(codes.index) if is_frame(codes) and is_frame(decoded) else decoded

    def reconstruct(self, x: Data) -> Any:
        """`inverse_transform` of `transform`; for documents, as counts with the same totals."""

        def there_and_back(rows: Tensor) -> Tensor:
            decoded = self._decode(self._encode(rows))
            if not self._counts_words:
                return decoded
            damped = decoded * rows.log1p().sum(1, True)
            # This is expm1(damped), over a factor that keeps it from overflowing.
            counts = (damped - damped.amax(1, True)).exp() * -(-damped).expm1()
            return normalize(counts, 1, dim=1) * rows.sum(1, True)

        return self._written(
            self._by_parts(self._read(x, grey=True, missing=False), there_and_back), x
        )

    def __repr__(self) -> str:
        return f"DeepAutoencoder(sizes={self.sizes}, visible={self.visible!r})"

    @property
    def _code_names(self) -> list[str]:
        return [f"code_{n}" for n in range(self.sizes[-1])]

    def _targets(self, rows: Tensor) -> Tensor:
        """Documents' counts are damped, and weighted by their words' rarity."""
        return rows.log1p() * self.word_weights if self._counts_words else rows

    def _inputs(self, targets: Tensor) -> Tensor:
        """A document's length says nothing of its subject, so all get the same."""
        return (
            normalize(targets, dim=1) * autoencoder_fitting.NORM if self._counts_words else targets
        )

    def _encode(self, rows: Tensor) -> Tensor:
        return self.encoder(self._inputs(self._targets(rows)))

    def _decode(self, codes: Tensor) -> Tensor:
        field = self.decoder(codes)
        return self.columns.units.mean(
            field - self.word_weights.log() if self._counts_words else field
        )

    def _losses(self, field: Tensor, targets: Tensor) -> Tensor:
        if self._counts_words:
            return -(normalize(targets, 1, dim=1) * field.log_softmax(1)).sum(1)
        if self.visible == "gaussian":
            return (field - targets).square().sum(1) / 2
        return binary_cross_entropy_with_logits(field, targets, reduction="none").sum(1)

    @torch.no_grad()
    def _by_parts(self, rows: Tensor, step: Any) -> Tensor:
        self._check_finite()
        return by_parts(step, rows, self.word_weights, max(self.sizes))

    def _weigh_words(self, data: Sample) -> None:
        if not data.rows.sum(1).any():
            raise ValueError("data has no words")
        seen = sum((part > 0).sum(0) for part in chunks(data.rows))
        rarity = 1 + ((1 + len(data.rows)) / (1 + cast(Tensor, seen))).log()
        self.word_weights.copy_(
            rarity / (seen * rarity).sum() * cast(Tensor, seen).sum().clamp(min=1)
        )

    def _settle(self, data: Data, weights: Data) -> Columns:
        """Real columns share one scale, so that the loss is the data's own squared error."""
        columns: Any = super()._settle(data, weights)
        if self.visible == "gaussian" and self._untrained():
            common = float(columns.spreads.square().mean().sqrt())
            return replace(columns, scales=[common] * self.n_visible)
        return columns

    def _untrained(self) -> bool:
        return not self.history.fits

    def _config(self) -> dict[str, Any]:
        return {"sizes": self.sizes, "visible": self.visible}
