"""The sections of gpu.py that train a model or score with one."""

from argparse import Namespace
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from benchmarks.gpu_checks import require
from benchmarks.gpu_runner import Cases, Figures
from benchmarks.gpu_timing import CORES, beside, warm
from benchmarks.harness import Timing, timed
from graphmill.engines.cuda import Device, open_device
from graphmill.engines.emulation import emulated
from graphmill.engines.recommending.embedding import EmbeddingWeights
from graphmill.engines.recommending.graph_filter import FilterWeights
from graphmill.engines.recommending.interactions import Matrix, interactions, item_counts
from graphmill.engines.recommending.models import embedding_maker, filter_maker
from graphmill.engines.recommending.pieces import by_users
from graphmill.engines.recommending.recommender import Recommender
from graphmill.tasks.cluster.gpu.comparison import compare

_TORCH_DEVICE = "cpu" if emulated() else "cuda:0"
_ITEMS_A_USER, _DIM, _TOP = 25, 64, 20
_SCORED_USERS, _BLOCK_USERS = 8192, 1024
# The stage gives training no more.
_TRAINING_THREADS = min(CORES, 8)
_TREE_COLUMNS = 8 if emulated() else 200


def training(options: Namespace) -> Cases:
    def step() -> Figures:
        import torch

        from benchmarks import training
        from graphmill.engines.gnn.architecture import Architecture
        from graphmill.engines.gnn.training import TrainingPlan

        data = training.generate(options.vertices, 20 * options.vertices, 128, 16)
        plan = TrainingPlan(Architecture("gcn", 128, 16, 64), epochs=3 * options.runs + 1)
        ours, peer = training.time_step(data, plan, [CORES], torch.device(_TORCH_DEVICE))[CORES]
        return beside(Timing(ours), Timing(peer), "PyG") | {"edges": data.graph.edges}

    return {"gcn step": step}


@cache
def _interactions(users: int) -> Matrix:
    """Half as many items as users, a few of them very popular."""
    owners, items = np.repeat(np.arange(users), _ITEMS_A_USER), users // 2
    chosen = (items * np.random.default_rng(0).random(len(owners)) ** 3).astype(np.int64)
    return interactions(owners, chosen, (users, items))


def recommending(options: Namespace) -> Cases:
    matrix = _interactions(options.users)
    histories, counts = matrix[:_SCORED_USERS], item_counts(matrix)
    sizes = {"interactions": matrix.nnz, "items": matrix.shape[1]}

    def graph_filter(device: Device | None) -> Recommender:
        return Recommender(counts, filter_maker(matrix, device)(FilterWeights()))

    def embedding(device: Device | None) -> Recommender:
        rows = np.random.default_rng(0).random((len(counts), _DIM), np.float32)
        make = embedding_maker(lambda: [(0, rows)], _DIM, counts, device)
        return Recommender(counts, embedding=make(EmbeddingWeights(0.1)))

    def scoring(make: Callable[[Device | None], Recommender]) -> Figures:
        def top_scores(model: Recommender) -> np.ndarray:
            blocks = histories.shape[0], _BLOCK_USERS, CORES
            return by_users(lambda users: model.top(histories[users], _TOP), *blocks)[1]

        gpu, cpu = (
            warm(options.runs, partial(top_scores, make(each))) for each in (open_device(), None)
        )
        compare("the best scores", gpu.answer, cpu.answer, 1e-3)
        return beside(gpu, cpu) | sizes | {"users": histories.shape[0]}

    def epoch() -> Figures:
        gpu, cpu = (_embedding_epoch(matrix, each) for each in (_TORCH_DEVICE, "cpu"))
        compare("the loss", gpu.answer, cpu.answer, 1e-2)
        return beside(gpu, cpu, f"{_TRAINING_THREADS} threads") | sizes

    return {
        "graph filter": partial(scoring, graph_filter),
        "top items": partial(scoring, embedding),
        "embedding epoch": epoch,
    }


def _embedding_epoch(matrix: Matrix, device: str) -> Timing:
    import torch

    from graphmill.engines.distributed.communicator import Communicator
    from graphmill.engines.recommending.records import EmbeddingPlan
    from graphmill.engines.recommending.training import EmbeddingTrainer

    torch.set_num_threads(1 if emulated() else _TRAINING_THREADS)
    plan, comm = EmbeddingPlan(_DIM, 0.1, epochs=1), Communicator(None, torch.device(device))
    # This compiles the kernels.
    EmbeddingTrainer(plan, matrix[:100], None, comm).fit()
    trainer = EmbeddingTrainer(plan, matrix, None, comm)
    return Timing(timed(trainer.fit).seconds, trainer.history.losses)


def trees(options: Namespace) -> Cases:
    require("xgboost")
    from graphmill.engines.ranking.trees import Examples, fit_classifier, margins

    def case() -> Figures:
        """The two sides draw other samples and stop at other rounds, so a round is timed."""
        rng = np.random.default_rng(0)
        features = rng.standard_normal((options.users, _TREE_COLUMNS), np.float32)
        noise = rng.logistic(1, 1, len(features))
        labels = features[:, 0] + features[:, 1] * features[:, 2] > noise
        is_val = np.arange(len(labels)) % 4 == 0
        train, val = (Examples(features[rows], labels[rows]) for rows in (~is_val, is_val))

        def fit(gpu: bool) -> Timing:
            # This opens the GPU and loads its kernels.
            few = Examples(train.features[:100], train.targets[:100])
            fit_classifier(few, val, 0, CORES, gpu)
            rounds: list[float] = []
            fitted = timed(
                partial(fit_classifier, train, val, 0, CORES, gpu, on_round=rounds.append)
            )
            is_right = (margins(fitted.answer, val.features, CORES) > 0) == val.targets
            return Timing(fitted.seconds / max(len(rounds), 1), float(is_right.mean()))

        gpu, cpu = fit(not emulated()), fit(False)
        compare("the accuracy", gpu.answer, cpu.answer, 0.02)
        return beside(gpu, cpu) | {"rows": len(train.targets), "columns": _TREE_COLUMNS}

    return {"boosting round": case}
