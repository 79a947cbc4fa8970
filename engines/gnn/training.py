"""The training loop of one rank. Part p belongs to rank p modulo the number of ranks."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass

import torch
from torch import Tensor
from torch.optim.adam import adam

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.distributed.traffic import Traffic
from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.architecture import Architecture
from graphmill.engines.gnn.blocks import BlockedParts
from graphmill.engines.gnn.checkpoints import Checkpointer, CheckpointStore
from graphmill.engines.gnn.embeddings import EmbeddingOptions, EmbeddingTable
from graphmill.engines.gnn.labels import Labels
from graphmill.engines.gnn.network import Network
from graphmill.engines.gnn.ops import Ops
from graphmill.engines.gnn.parts import Floats, Part
from graphmill.engines.gnn.records import Epoch, Progress, TierCounts
from graphmill.engines.gnn.refresh import is_exchange_due
from graphmill.engines.gnn.step import BlockedWorkload, Step, Workload

# Adam's first step size is ten times its rate, and must fit in a float32.
_MAX_RATE = 1e37


@dataclass(frozen=True)
class TrainingPlan:
    architecture: Architecture
    epochs: int = 200
    dropout: float = 0.5
    learning_rate: float = 0.01
    weight_decay: float = 5e-4
    patience: int = 50
    sync_every: int = 1
    checkpoint_every: int = 10
    refresh_every: int = 10
    """Only for parts that have a cut."""
    class_weights: Floats | None = None
    positive: int | None = None
    """The class whose average precision picks the best epoch, in place of accuracy."""
    table: EmbeddingOptions | None = None
    seed: int = 0

    def rates(self) -> dict[str, float]:
        """The factors of an update, by command-line flag, for error messages."""
        rates = {"--learning-rate": self.learning_rate, "--weight-decay": self.weight_decay}
        if self.table:
            rates["--embedding-learning-rate"] = self.table.learning_rate
        return rates


class Trainer:
    """Every rank makes one and calls `fit`; both are collectives."""

    def __init__(
        self,
        plan: TrainingPlan,
        parts: Iterable[Part] | BlockedParts,
        labels: Mapping[int, Labels],
        comm: Communicator,
        ops: Ops,
        store: CheckpointStore | None = None,
    ) -> None:
        for flag, rate in plan.rates().items():
            if rate > _MAX_RATE:
                raise Refusal(f"{flag} {rate:g} would overflow the 32-bit weights; lower it")
        self.plan, self.comm, self.ops = plan, comm, ops
        weights = plan.architecture.initial_weights(plan.seed)
        self.network = Network(plan.architecture, weights, ops)
        self.workload: Workload | BlockedWorkload
        loss = plan.class_weights, comm, plan.positive
        if isinstance(parts, BlockedParts):
            self.workload = BlockedWorkload(self.network, parts, *loss)
        else:
            self.workload = Workload(self.network, parts, labels, *loss)
            if plan.table:
                self.workload.add_table(plan.table, plan.seed)
        self.objective, self.data_bytes = self.workload.objective, self.workload.data_bytes
        self._refreshes = isinstance(parts, BlockedParts) and parts.exchange is not None
        self.progress = Progress()
        self.resumed_from = 0
        self.checkpointer = Checkpointer(store, comm) if store else None
        self._best = self.network.flat_weights.clone()
        self._synchronised = self.network.flat_weights.clone()
        self._moments = self._best.new_zeros(2, len(self._best))

    @property
    def table(self) -> EmbeddingTable | None:
        return self.workload.table

    def fit(
        self,
        on_epoch: Callable[[Epoch], None] = lambda _: None,
        on_step: Callable[[int], None] = lambda _: None,
    ) -> None:
        """Train from the last checkpoint, and leave the best epoch's weights in the network.

        `on_epoch` is given each epoch that was validated, and `on_step` the number of any other.
        """
        plan, comm = self.plan, self.comm
        saved = self._resume()
        pending: list[Epoch] = []
        # One pass validates the current weights and computes the next step's gradient.
        for done in range(saved, plan.epochs + 1):
            train = done < plan.epochs
            is_due = self._is_due(done) or not train
            validate, refresh = is_due and bool(pending), is_due and self._refreshes
            began, waited = time.perf_counter(), comm.seconds
            is_repeat = 0 < done == self.resumed_from
            step = Step(validate, train, plan.dropout, (plan.seed, done), refresh, is_repeat)
            scores = self.workload.run(step)
            if validate:
                self._record_epochs(pending, scores[1:])
                # Reporting and checkpointing do not count towards the epoch's times.
                paused, waited = time.perf_counter(), waited - comm.seconds
                pending = []
                self._track_best()
                on_epoch(self.progress.history[-1])
                if not train or 0 < plan.patience <= done - self.progress.improved_at:
                    break
                if self.checkpointer and 0 < plan.checkpoint_every <= done - saved:
                    self._save(self.checkpointer, saved := done)
                began, waited = began + time.perf_counter() - paused, waited + comm.seconds
            elif pending:
                on_step(done)
            self._update(done + 1)
            self.ops.synchronize()
            seconds = time.perf_counter() - began
            pending.append(Epoch(done + 1, float(scores[0]), seconds, comm.seconds - waited))
        if isinstance(self.workload, Workload):
            self.workload.release()
        if self.objective.has_validation:
            self.network.flat_weights.copy_(self._best)
            if self.table:
                self.table.restore_best()

    def _is_due(self, done: int) -> bool:
        """Whether to validate after this many steps. Under refresh that takes an exchange."""
        if self._refreshes:
            return is_exchange_due(done, self.plan.refresh_every, self.plan.sync_every)
        return self._is_synchronised(done)

    def _is_synchronised(self, done: int) -> bool:
        """Whether all ranks hold the same weights after this many steps."""
        return done % self.plan.sync_every == 0 or done == self.plan.epochs

    def _update(self, step: int) -> None:
        weights, grad = self.network.flat_weights, self.network.flat_grads
        if isinstance(self.workload, Workload):
            self.workload.update_table()
        if self.plan.sync_every == 1:
            self._adam_step(self.comm.all_reduce(grad, "gradients"), step)
            return
        if self.objective.loss_share:
            self._adam_step(grad / self.objective.loss_share, step)
        if self._is_synchronised(step):
            # Average the deltas, not the weights: bfloat16 would round a small update away.
            delta = (weights - self._synchronised) * self.objective.loss_share
            weights.copy_(self._synchronised.add_(self.comm.all_reduce(delta, "parameters")))

    def _adam_step(self, grad: Tensor, step: int) -> None:
        # The functional form: `torch.optim.Adam` imports dynamo, 1 s of CPU time per process.
        adam(
            [self.network.flat_weights],
            [grad],
            exp_avgs=[self._moments[0]],
            exp_avg_sqs=[self._moments[1]],
            max_exp_avg_sqs=[],
            state_steps=[torch.tensor(step - 1.0)],
            lr=self.plan.learning_rate,
            weight_decay=self.plan.weight_decay,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            amsgrad=False,
            maximize=False,
            foreach=False,
        )

    def _record_epochs(self, pending: list[Epoch], validation: Tensor) -> None:
        losses = validation.new_tensor([epoch.loss for epoch in pending])
        # An overflowed second moment freezes its weight while the loss stays finite.
        second_moment = self._moments[1].max()
        if self.table and len(self.table.adagrad_sums):
            second_moment = second_moment.maximum(self.table.adagrad_sums.max())
        # Zero times infinity is NaN, which reaches every rank, so that all stop together.
        scores = torch.cat([losses, validation + 0 * second_moment])
        totals = self.comm.all_reduce(scores, "scores").tolist()
        if not all(map(math.isfinite, totals)):
            rates = ", ".join(f"{flag} {rate:g}" for flag, rate in self.plan.rates().items())
            raise Refusal(
                f"training diverged by epoch {pending[-1].epoch}: the loss or its gradient "
                f"overflowed; lower the learning rate ({rates}), or scale the features with "
                "--scaling standard"
            )
        for epoch, loss in zip(pending, totals, strict=False):
            epoch.loss = loss
        if self.objective.has_validation:
            # Rounded, so that equal accuracies tie whatever the order of summation.
            pending[-1].val_loss, pending[-1].val_accuracy = totals[-2], round(totals[-1], 7)
            pending[-1].val_average_precision = self.objective.average_precision()
        self.progress.history += pending

    def _track_best(self) -> None:
        """Keep the weights if they are the best so far: by their score, then by loss."""
        progress = self.progress
        last, best = progress.history[-1], progress.history[progress.best_epoch - 1]
        if last.val_loss is None:
            progress.best_epoch = progress.improved_at = last.epoch
            return
        if not progress.best_epoch or _selection_key(last) > _selection_key(best):
            progress.best_epoch = progress.improved_at = last.epoch
            self._best.copy_(self.network.flat_weights)
            if self.table:
                self.table.save_best()
        if last.val_loss < progress.lowest_loss:
            progress.lowest_loss, progress.improved_at = last.val_loss, last.epoch

    def _arrays(self) -> dict[str, Tensor]:
        """The dense state, under its names in a checkpoint."""
        weights = self.network.flat_weights
        arrays = {"weights": weights, "best": self._best, "moments": self._moments}
        return arrays | ({"power": self.table.adagrad_sums} if self.table else {})

    def _save(self, checkpointer: Checkpointer, epoch: int) -> None:
        def arrays() -> Iterator[tuple[str, Tensor]]:
            yield from self._arrays().items()
            if self.table:
                for i, slots in enumerate(self.table.layout.spans()):
                    yield f"rows-{i}", self.table.rows.read(slots)
                    yield f"best-rows-{i}", self.table.best.read(slots)

        metadata = {
            "progress": vars(self.progress) | {"history": list(map(vars, self.progress.history))},
            "flows": {name: asdict(each) for name, each in self.comm.traffic.items()},
            "tiers": asdict(self.table.counts) if self.table else None,
        }
        checkpointer.save(epoch, metadata, arrays())

    def _resume(self) -> int:
        if not self.checkpointer or not (epoch := self.checkpointer.latest()):
            return 0
        with self.checkpointer.load(epoch) as (metadata, arrays):
            for name, values in self._arrays().items():
                values.copy_(torch.from_numpy(arrays[name]))
            if self.table:
                self.table.counts = TierCounts(**metadata["tiers"])
                for i, slots in enumerate(self.table.layout.spans()):
                    self.table.rows.write(slots, torch.from_numpy(arrays[f"rows-{i}"]))
                    self.table.best.write(slots, torch.from_numpy(arrays[f"best-rows-{i}"]))
        self._synchronised.copy_(self.network.flat_weights)
        history = [Epoch(**each) for each in metadata["progress"].pop("history")]
        self.progress = Progress(history, **metadata["progress"])
        self.comm.traffic = {name: Traffic(**each) for name, each in metadata["flows"].items()}
        self.resumed_from = epoch
        return epoch


def _selection_key(epoch: Epoch) -> tuple[float, float]:
    return epoch.val_score or 0.0, -(epoch.val_loss or 0.0)
