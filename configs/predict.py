"""Settings of the predict stage."""

from graphmill.configs.base import StageSection, option


class PredictSettings(StageSection):
    """Score a graph with a saved model, in place of training one."""

    model_file: str | None = option(
        None,
        "The model.safetensors that rank, recommend or train wrote.",
        metavar="PATH",
        path=True,
    )

    @property
    def is_on(self) -> bool:
        return self.enabled and self.model_file is not None
