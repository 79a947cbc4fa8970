"""Gradient-boosted trees, by XGBoost. A model is passed around as its UBJSON bytes."""

import json
import pickle
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

from graphmill.engines.errors import Refusal
from graphmill.engines.gnn.parts import Floats

P = ParamSpec("P")
R = TypeVar("R")

# On macOS, XGBoost and PyTorch each load an OpenMP runtime, and two in one process can crash it.
NEEDS_OWN_PROCESS = sys.platform == "darwin"
MAX_ROUNDS = 1000
_PATIENCE = 80
_BINS = 128
_CLASSIFIER = {
    "objective": "binary:logistic",
    "eval_metric": "aucpr",
    "eta": 0.04,
    "max_depth": 6,
    "subsample": 0.8,
    "colsample_bytree": 0.7,
    "colsample_bynode": 0.3,
}
_SURROGATE = {"eta": 0.15, "max_depth": 6, "colsample_bynode": 0.3}
_SURROGATE_ROUNDS = 100
_CHILD = (
    "import pickle, sys; function, args, kwargs = pickle.load(sys.stdin.buffer); "
    "out, sys.stdout = sys.stdout, sys.stderr; "
    "pickle.dump(function.__wrapped__(*args, **kwargs), out.buffer)"
)


@dataclass(frozen=True)
class Examples:
    features: Floats
    targets: NDArray[Any]
    weights: Floats | None = None


def _apart_from_torch(function: Callable[P, R]) -> Callable[P, R]:
    """Where need be, run the function in a process of its own, without its `on_round`."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if not NEEDS_OWN_PROCESS:
            return function(*args, **kwargs)
        kwargs.pop("on_round", None)
        sent = pickle.dumps((call, args, kwargs))
        done = subprocess.run([sys.executable, "-c", _CHILD], input=sent, capture_output=True)
        if done.returncode:
            said = done.stderr.decode(errors="replace").strip()
            if "libomp" in said:
                raise Refusal("XGBoost needs OpenMP on macOS; run `brew install libomp`")
            raise RuntimeError(f"XGBoost's process ended with {done.returncode}: {said[-500:]}")
        result: R = pickle.loads(done.stdout)
        return result

    return call


@_apart_from_torch
def built_for_cuda() -> bool:
    import xgboost

    return bool(xgboost.build_info()["USE_CUDA"])


@_apart_from_torch
def fit_classifier(
    train: Examples,
    val: Examples,
    seed: int,
    threads: int,
    gpu: bool = False,
    *,
    on_round: Callable[[float], None] = lambda _: None,
) -> bytes:
    """The trees up to the round with the best validation score.

    Inside XGBoost's collective every rank calls this, with its own share of `train`.
    """
    import xgboost

    class Report(xgboost.callback.TrainingCallback):
        def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
            if gpu and epoch == 0:
                _require_gpu(model)
            on_round(epoch + 1)
            return False

    rows = _binned(train, threads)
    try:
        booster = xgboost.train(
            _CLASSIFIER | _shared(seed, threads) | {"device": "cuda" if gpu else "cpu"},
            rows,
            MAX_ROUNDS,
            evals=[(_binned(val, threads, rows), "val")],
            verbose_eval=False,
            callbacks=[Report(), xgboost.callback.EarlyStopping(rounds=_PATIENCE, save_best=True)],
        )
    except xgboost.core.XGBoostError as error:
        # Its own words for a full GPU do not always name CUDA.
        if gpu and "Memory allocation error on worker" in str(error):
            raise RuntimeError("CUDA out of memory in XGBoost") from error
        raise
    return bytes(booster.save_raw("ubj"))


@_apart_from_torch
def fit_surrogate(scored: Examples, seed: int, threads: int) -> bytes:
    """Regression trees that imitate another model's scores, so that SHAP can explain them."""
    import xgboost

    options = _SURROGATE | _shared(seed, threads)
    return bytes(
        xgboost.train(options, _binned(scored, threads), _SURROGATE_ROUNDS).save_raw("ubj")
    )


@_apart_from_torch
def margins(trees: bytes, features: Floats, threads: int) -> NDArray[np.float64]:
    """Each row's log-odds."""
    found = _booster(trees, threads).inplace_predict(features, predict_type="margin")
    return np.asarray(found, np.float64)


@_apart_from_torch
def shap_values(trees: bytes, features: Floats, threads: int) -> Floats:
    """A column for each feature, and a last one for the base value. A row sums to its margin."""
    import xgboost

    rows = xgboost.DMatrix(features, nthread=threads)
    return np.asarray(_booster(trees, threads).predict(rows, pred_contribs=True), np.float32)


def _require_gpu(booster: Any) -> None:
    """An XGBoost that finds no GPU only warns, and trains on the CPU."""
    if json.loads(booster.save_config())["learner"]["generic_param"]["device"] == "cpu":
        raise Refusal(
            "XGBoost cannot use the GPU; install a build for the driver's version of CUDA, or "
            "use --device cpu"
        )


def _shared(seed: int, threads: int) -> dict[str, Any]:
    return {"seed": seed % 2**31, "nthread": threads, "max_bin": _BINS}


def _binned(examples: Examples, threads: int, like: Any = None) -> Any:
    import xgboost

    return xgboost.QuantileDMatrix(
        examples.features,
        examples.targets,
        weight=examples.weights,
        ref=like,
        max_bin=_BINS,
        nthread=threads,
    )


def _booster(trees: bytes, threads: int) -> Any:
    import xgboost

    booster = xgboost.Booster()
    # Not through the constructor, which would also take a training snapshot.
    booster.load_model(bytearray(trees))
    booster.set_param({"nthread": threads, "device": "cpu"})
    return booster
