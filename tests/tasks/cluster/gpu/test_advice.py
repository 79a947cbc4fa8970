import pytest

from graphmill.engines.errors import Refusal
from graphmill.tasks.cluster.gpu.memory import explain_gpu_oom
from graphmill.tasks.runtime import registry


@pytest.mark.parametrize("stage", registry.built_in())
def test_every_stage_has_advice_when_the_gpu_runs_out_of_memory(stage):
    with pytest.raises(Refusal, match="--device cpu"), explain_gpu_oom(stage):
        raise RuntimeError("CUDA out of memory")
