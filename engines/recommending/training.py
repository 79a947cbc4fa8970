"""Training the embedding model on one rank.

Only items have rows. A user's vector is the normalised sum of their items' rows, so the model
serves users that it never saw. The loss is a sampled softmax over cosines. Its gradient is written
out, so that the backward pass is one more sum of bags.
"""

import time
from collections.abc import Callable, Iterator
from dataclasses import asdict
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import embedding_bag, normalize

from graphmill.engines.distributed.communicator import Communicator
from graphmill.engines.distributed.traffic import Traffic
from graphmill.engines.gnn.checkpoints import Checkpointer, CheckpointStore
from graphmill.engines.gnn.records import TierCounts
from graphmill.engines.recommending.batches import Bags, Batch, Sampler
from graphmill.engines.recommending.embedding import EmbeddingWeights, add_rows
from graphmill.engines.recommending.interactions import Floats, Holdout, Matrix, item_counts
from graphmill.engines.recommending.quality import measure
from graphmill.engines.recommending.records import EmbeddingPlan, History
from graphmill.engines.recommending.shortlists import Shortlists, best_first
from graphmill.engines.recommending.table import ShardedTable

_VALIDATE_EVERY = 4
# Training stops when this many validations in a row fail to raise NDCG by this factor.
_PATIENCE, _IMPROVEMENT = 2, 1.005
# Epochs on all edges, over the validated ones: the share of edges held out times this, in bounds.
_REFIT_FACTOR, _REFIT_BOUNDS = 5, (0.25, 1)
_UNVALIDATED_EPOCHS = 20
_QUERY_BYTES, _SCORE_BYTES = 16 << 20, 4 << 20
_REPORT_EVERY = 16
# Far below any logit, but finite, so that a visit whose negatives are all masked gives no NaN.
_MASKED = -1e4


class EmbeddingTrainer:
    """Every rank makes one, and calls `fit` and then `refit`. Both are collectives."""

    def __init__(
        self,
        plan: EmbeddingPlan,
        matrix: Matrix,
        holdout: Holdout | None,
        comm: Communicator,
        store: CheckpointStore | None = None,
        on_progress: Callable[[float], None] = lambda _: None,
    ) -> None:
        self.plan, self.comm, self._on_progress = plan, comm, on_progress
        self._matrix, self._holdout = matrix, holdout
        heat = self._sampler(holdout.train if holdout else matrix).expected_reads()
        self.table = ShardedTable(heat, plan.dim, plan.cache, plan.seed, comm, plan.spill_dir)
        self.history = History()
        self.checkpointer = Checkpointer(store, comm) if store else None
        self.resumed_from = 0

    @property
    def epochs(self) -> int:
        return len(self.history.losses)

    @property
    def refit_epochs(self) -> int:
        if self._holdout is None:
            return 0
        held_share = 1 - self._holdout.train.nnz / self._matrix.nnz
        share = np.clip(_REFIT_FACTOR * held_share, *_REFIT_BOUNDS)
        return int(max(self.history.validated, default=0) * share)

    def fit(self) -> None:
        """Train without the held-out edges, from the last checkpoint, until NDCG levels off."""
        plan, holdout = self.plan, self._holdout
        sampler = self._sampler(holdout.train if holdout else self._matrix)
        most = plan.epochs if holdout else min(plan.epochs, _UNVALIDATED_EPOCHS)
        self._resume()
        while sampler.steps and self.epochs < most and not self._has_levelled_off():
            self._epoch(sampler)
            if holdout and (self.epochs % _VALIDATE_EVERY == 0 or self.epochs == most):
                self.history.validated.append(self.epochs)
                self.history.ndcgs.append(self._validate(holdout))
            if plan.checkpoint_every and self.epochs % plan.checkpoint_every == 0:
                self._save()

    def refit(self) -> None:
        """Go on with the held-out edges too. A restart repeats these epochs."""
        sampler = self._sampler(self._matrix)
        for _ in range(self.refit_epochs):
            self._epoch(sampler)

    def blocks(self) -> Iterator[Floats]:
        """This rank's rows in order. One that no step has read is still random, and gives zeros."""
        for slots in self.table.spans():
            rows = self.table.rows.read(slots).cpu().numpy()
            rows[self.table.reads[slots] == 0] = 0
            yield rows

    def _sampler(self, matrix: Matrix) -> Sampler:
        return Sampler(matrix, self.plan.dim, self.plan.seed, self.comm.rank, self.comm.world_size)

    def _has_levelled_off(self) -> bool:
        earlier, latest = self.history.ndcgs[:-_PATIENCE], self.history.ndcgs[-_PATIENCE:]
        return bool(earlier) and max(latest) <= max(earlier) * _IMPROVEMENT

    def _epoch(self, sampler: Sampler) -> None:
        table, history = self.table, self.history
        began, waited = time.perf_counter(), self.comm.seconds
        totals = torch.zeros(3, dtype=torch.float64, device=self.comm.device)
        visits = flops = 0
        requests = ((batch, table.request(batch.items)) for batch in sampler.epoch(self.epochs))
        following = next(requests, None)
        for step in range(sampler.steps):
            assert following
            batch, lookup = following
            rows = table.fetch(lookup)
            following = next(requests, None)
            loss, grads = self._gradients(batch, rows)
            table.update(lookup, grads, following[1] if following else None)
            totals[0] += loss
            own = len(batch.bags.offsets) // 2
            visits, flops = visits + own, flops + 6 * own * len(batch.negative_bias) * table.dim
            if step % _REPORT_EVERY == 0:
                self._on_progress(min(self.epochs + step / sampler.steps, self.plan.epochs))
        totals[1], totals[2] = visits, flops
        total_loss, visits, flops = self.comm.all_reduce(totals, "loss").tolist()
        history.losses.append(total_loss / visits)
        history.steps += sampler.steps
        history.visits += int(visits)
        history.flops += int(flops)
        history.compute_seconds += time.perf_counter() - began - (self.comm.seconds - waited)

    def _gradients(self, batch: Batch, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's loss, and its gradient by each row times the temperature."""
        negatives, temperature = rows[: len(batch.negative_bias)], self.plan.temperature
        contexts, targets = self._sum(rows, batch.bags).tensor_split(2)
        lengths = contexts.norm(dim=1, keepdim=True).clamp_min_(1e-6)
        users = contexts / lengths
        bias = self._on_device(batch.negative_bias)
        logits = torch.addmm(bias, users, negatives.T, alpha=1 / temperature)
        logits.view(-1).index_fill_(0, self._on_device(batch.masked), _MASKED)
        chances = logits.softmax(1)
        # The likeliest negative's logit and chance give the log of the softmax's denominator.
        log_sums = (logits.amax(1) - chances.amax(1).log()).clamp_min_(-1 / temperature)
        loss = log_sums.sum() - torch.linalg.vecdot(users, targets).sum() / temperature
        by_user = torch.addmm(targets, chances, negatives, beta=-1)
        by_user.addcmul_(users, torch.linalg.vecdot(by_user, users)[:, None], value=-1)
        grads = self._sum(torch.cat([by_user / lengths, -users]), batch.transposed)
        grads[: len(negatives)].addmm_(chances.T, users)
        return loss, grads

    def _sum(self, rows: Tensor, bags: Bags) -> Tensor:
        members, offsets = self._on_device(bags.members), self._on_device(bags.offsets)
        weights = self._on_device(bags.weights)
        return embedding_bag(
            members, rows, offsets, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    def _on_device(self, values: NDArray[Any]) -> Tensor:
        return torch.from_numpy(values).to(self.comm.device)

    def _validate(self, holdout: Holdout) -> float:
        """NDCG over all items. Each rank scores its own rows, and their lists are merged."""
        comm, plan, table = self.comm, self.plan, self.table
        count = min(len(holdout.users), _QUERY_BYTES // (4 * plan.dim))
        chosen = np.linspace(0, len(holdout.users) - 1, count).astype(np.int64)
        own = slice(comm.rank, None, comm.world_size)
        histories = holdout.histories[chosen][:, own]
        histories.data[:] = 1
        sums = np.zeros((count, plan.dim), np.float32)
        for slots, block in zip(table.spans(), self.blocks(), strict=True):
            add_rows(histories, int(slots[0]), block, sums)
        users = normalize(comm.all_reduce(self._on_device(sums), "validation users"))
        bias = self._on_device(EmbeddingWeights(plan.temperature).bias(item_counts(holdout.train)))
        best = Shortlists(histories, plan.top)
        for slots in table.spans():
            rows, first = table.rows.read(slots), int(slots[0])
            step = max(1, _SCORE_BYTES // (4 * len(rows)))
            own_bias = bias[own][first : first + len(rows)].contiguous()
            for user in range(0, count, step):
                scores = torch.addmm(own_bias, users[user : user + step], rows.T)
                best.offer(scores.cpu().numpy(), user, first)
        lists = np.zeros((2, count, comm.world_size, plan.top))
        lists[0, :, comm.rank] = np.where(best.items < 0, -1, best.items * own.step + comm.rank)
        lists[1, :, comm.rank] = best.scores
        merged = comm.all_reduce(self._on_device(lists), "validation lists").cpu().numpy()
        items, scores = merged.reshape(2, count, -1)
        return measure(
            best_first(items.astype(np.int32), scores)[0], holdout.held[chosen], plan.top
        ).ndcg

    def _save(self) -> None:
        def tensors() -> Iterator[tuple[str, Tensor]]:
            yield "adagrad_sums", table.adagrad_sums
            yield "reads", torch.from_numpy(table.reads)
            for number, slots in enumerate(table.spans()):
                yield f"rows-{number}", table.rows.read(slots)

        table = self.table
        metadata = {
            "history": asdict(self.history),
            "traffic": {name: asdict(each) for name, each in self.comm.traffic.items()},
            "tiers": asdict(table.counts),
        }
        if self.checkpointer:
            self.checkpointer.save(self.epochs, metadata, tensors())

    def _resume(self) -> None:
        if not self.checkpointer or not (epoch := self.checkpointer.latest()):
            return
        table = self.table
        with self.checkpointer.load(epoch) as (metadata, arrays):
            table.adagrad_sums.copy_(torch.from_numpy(arrays["adagrad_sums"]))
            table.reads[:] = arrays["reads"]
            for number, slots in enumerate(table.spans()):
                table.rows.write(slots, torch.from_numpy(arrays[f"rows-{number}"]))
        table.counts = TierCounts(**metadata["tiers"])
        self.history = History(**metadata["history"])
        self.comm.traffic = {name: Traffic(**each) for name, each in metadata["traffic"].items()}
        self.resumed_from = epoch
