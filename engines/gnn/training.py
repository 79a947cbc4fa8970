"""The training loop of one rank. Part p belongs to rank p modulo the number of ranks."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.checkpoints import Checkpoints, Shelf
from graphmill.engines.gnn.embeddings import Table, TableOptions
from graphmill.engines.gnn.labels import Labels
from graphmill.engines.gnn.network import Architecture, Network
from graphmill.engines.gnn.ops import Ops
from graphmill.engines.gnn.parts import Floats, Part
from graphmill.engines.gnn.records import Epoch, Flow, Progress, TierCounts
from graphmill.engines.gnn.step import Workload
from graphmill.engines.gnn.wire import Wire

_BETAS, _EPSILON = (0.9, 0.999), 1e-8
# Steps are taken in float32, and Adam's first is ten times its rate.
_LARGEST_RATE = 1e37


@dataclass(frozen=True)
class Plan:
    architecture: Architecture
    epochs: int = 200
    dropout: float = 0.5
    learning_rate: float = 0.01
    weight_decay: float = 5e-4
    patience: int = 50
    sync_every: int = 1
    checkpoint_every: int = 10
    class_weights: Floats | None = None
    positive: int | None = None
    """The class whose average precision picks the best epoch, in place of accuracy."""
    table: TableOptions | None = None
    seed: int = 0

    def rates(self) -> dict[str, float]:
        """What multiplies a step, by its flag."""
        rates = {"--learning-rate": self.learning_rate, "--weight-decay": self.weight_decay}
        if self.table:
            rates["--embedding-learning-rate"] = self.table.learning_rate
        return rates


class Trainer:
    """Every rank makes one and calls `fit`; both are collectives."""

    def __init__(
        self,
        plan: Plan,
        parts: Iterable[Part],
        labels: Mapping[int, Labels],
        wire: Wire,
        ops: Ops,
        shelf: Shelf | None = None,
    ) -> None:
        for flag, rate in plan.rates().items():
            if rate > _LARGEST_RATE:
                raise Refusal(f"{flag} {rate:g} would overflow the 32-bit weights; lower it")
        self.plan, self.wire, self.ops = plan, wire, ops
        weights = plan.architecture.initial_weights(plan.seed)
        self.network = Network(plan.architecture, weights, ops)
        self.work = Workload(self.network, parts, labels, plan.class_weights, wire)
        if plan.positive is not None:
            self.work.rank_by(plan.positive)
        if plan.table:
            self.work.add_table(plan.table, plan.seed)
        self.data_bytes = sum(shard.nbytes for shard in self.work.shards)
        self.progress = Progress()
        self.resumed_from = 0
        self.checkpoints = Checkpoints(shelf, wire, ops.device) if shelf else None
        self._best, self._agreed = self.network.weights.clone(), self.network.weights.clone()
        self._moments = self._best.new_zeros(2, len(self._best))

    @property
    def table(self) -> Table | None:
        return self.work.table

    def fit(self, on_epoch: Callable[[Epoch], None] = lambda _: None) -> None:
        """Train from the last checkpoint, and leave the best epoch's weights in the network."""
        plan, wire = self.plan, self.wire
        saved = self._resume()
        pending: list[Epoch] = []
        # A pass judges the steps done so far and finds the gradient of the next.
        for done in range(saved, plan.epochs + 1):
            judge, learn = bool(pending) and self._in_step(done), done < plan.epochs
            began, waited = time.perf_counter(), wire.seconds
            scores = self.work.run(
                judge=judge, learn=learn, dropout=plan.dropout, seeds=(plan.seed, done)
            )
            if judge:
                self._record(pending, scores[1:])
                paused, waited = time.perf_counter(), waited - wire.seconds
                pending = []
                self._choose()
                on_epoch(self.progress.history[-1])
                if not learn or 0 < plan.patience <= done - self.progress.improved_at:
                    break
                if self.checkpoints and 0 < plan.checkpoint_every <= done - saved:
                    self._save(self.checkpoints, saved := done)
                began, waited = began + time.perf_counter() - paused, waited + wire.seconds
            self._update(done + 1)
            self.ops.finish()
            seconds = time.perf_counter() - began
            pending.append(Epoch(done + 1, float(scores[0]), seconds, wire.seconds - waited))
        self.work.release()
        if self.work.can_judge:
            self.network.weights.copy_(self._best)
            if self.table:
                self.table.revert()

    def _in_step(self, done: int) -> bool:
        """Whether all ranks hold the same weights after this many steps."""
        return done % self.plan.sync_every == 0 or done == self.plan.epochs

    def _update(self, step: int) -> None:
        weights, gradient = self.network.weights, self.network.gradient
        self.work.update_table()
        if self.plan.sync_every == 1:
            self._adam(self.wire.sum(gradient, "gradients"), step)
            return
        if self.work.share:
            self._adam(gradient / self.work.share, step)
        if self._in_step(step):
            # Changes are sent, not weights: bfloat16 would round a small change away.
            change = (weights - self._agreed) * self.work.share
            weights.copy_(self._agreed.add_(self.wire.sum(change, "parameters")))

    def _adam(self, gradient: Tensor, step: int) -> None:
        """As `torch.optim.Adam`, which takes seconds to import."""
        weights, (mean, square) = self.network.weights, self._moments
        gradient.add_(weights, alpha=self.plan.weight_decay)
        mean.lerp_(gradient, 1 - _BETAS[0])
        square.lerp_(gradient.square(), 1 - _BETAS[1])
        spread = (square / (1 - _BETAS[1] ** step)).sqrt_().add_(_EPSILON)
        weights.addcdiv_(mean, spread, value=-self.plan.learning_rate / (1 - _BETAS[0] ** step))

    def _record(self, pending: list[Epoch], validation: Tensor) -> None:
        losses = validation.new_tensor([epoch.loss for epoch in pending])
        # An infinite sum of squared gradients stops a weight, and leaves the loss finite.
        squares = self._moments[1].max()
        if self.table and len(self.table.power):
            squares = squares.maximum(self.table.power.max())
        # It joins the scores as 0 or NaN, so that all ranks stop together.
        totals = self.wire.sum(torch.cat([losses, validation + 0 * squares]), "scores").tolist()
        if not all(map(math.isfinite, totals)):
            rates = ", ".join(f"{flag} {rate:g}" for flag, rate in self.plan.rates().items())
            raise Refusal(
                f"training diverged by epoch {pending[-1].epoch}: the loss or its gradient "
                f"overflowed; lower the learning rate ({rates}), or scale the features with "
                "--scaling standard"
            )
        for epoch, loss in zip(pending, totals, strict=False):
            epoch.loss = loss
        if self.work.can_judge:
            # Rounded, so that equal counts tie whatever order they were added in.
            pending[-1].val_loss, pending[-1].val_accuracy = totals[-2], round(totals[-1], 7)
            pending[-1].val_average_precision = self.work.average_precision()
        self.progress.history += pending

    def _choose(self) -> None:
        """Keep the weights if they are the best so far: by their score, then by loss."""
        progress = self.progress
        last, best = progress.history[-1], progress.history[progress.best_epoch - 1]
        if last.val_loss is None:
            progress.best_epoch = progress.improved_at = last.epoch
            return
        if not progress.best_epoch or _merit(last) > _merit(best):
            progress.best_epoch = progress.improved_at = last.epoch
            self._best.copy_(self.network.weights)
            if self.table:
                self.table.keep()
        if last.val_loss < progress.lowest_loss:
            progress.lowest_loss, progress.improved_at = last.val_loss, last.epoch

    def _arrays(self) -> dict[str, Tensor]:
        arrays = {"weights": self.network.weights, "best": self._best, "moments": self._moments}
        return arrays | ({"power": self.table.power} if self.table else {})

    def _save(self, checkpoints: Checkpoints, epoch: int) -> None:
        def arrays() -> Iterator[tuple[str, Tensor]]:
            yield from self._arrays().items()
            if self.table:
                for i, slots in enumerate(self.table.layout.spans()):
                    yield f"rows-{i}", self.table.rows.read(slots)
                    yield f"best-rows-{i}", self.table.best.read(slots)

        notes = {
            "progress": vars(self.progress) | {"history": list(map(vars, self.progress.history))},
            "flows": {name: asdict(flow) for name, flow in self.wire.flows.items()},
            "tiers": asdict(self.table.counts) if self.table else None,
        }
        checkpoints.save(epoch, notes, arrays())

    def _resume(self) -> int:
        if not self.checkpoints or not (epoch := self.checkpoints.latest()):
            return 0
        with self.checkpoints.open(epoch) as saved:
            for name, values in self._arrays().items():
                values.copy_(saved[name])
            if self.table:
                self.table.counts = TierCounts(**saved.notes["tiers"])
                for i, slots in enumerate(self.table.layout.spans()):
                    self.table.rows.write(slots, saved[f"rows-{i}"])
                    self.table.best.write(slots, saved[f"best-rows-{i}"])
        self._agreed.copy_(self.network.weights)
        progress = saved.notes["progress"]
        self.progress = Progress(
            **progress | {"history": [Epoch(**e) for e in progress["history"]]}
        )
        self.wire.flows = {name: Flow(**flow) for name, flow in saved.notes["flows"].items()}
        self.resumed_from = epoch
        return epoch


def _merit(epoch: Epoch) -> tuple[float, float]:
    return epoch.val_score or 0.0, -(epoch.val_loss or 0.0)
