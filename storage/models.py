"""The model file: safetensors, with all that is needed to score another graph.

docs/scoring.md describes the format, and docs/recommending.md what `recommend` keeps in it.
"""

from __future__ import annotations

import hashlib
import json
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import IO, TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from graphmill.configs.errors import InputError
from graphmill.storage.files import Location, stamp

if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import NDArray

# train writes format 2, rank format 3, and recommend format 4.
FORMAT, RANKER_FORMAT, RECOMMENDER_FORMAT = 2, 3, 4
# What a model keeps of the train section, and applies again.
TRAIN_SETTINGS = {"model", "layers", "hidden", "embedding_dim", "embedding_cache", "precision"}
_TABLE = "embedding_rows"
_BLOCK_BYTES = 4 << 20


class TrainingGraph(BaseModel):
    bipartite: bool
    directed: bool
    weighted: bool
    columns: dict[str, str]
    duplicates: str
    # From the oldest edge to the newest, if they had times.
    days: float | None
    checksum: str


class Description(BaseModel):
    """What format 1 lacks has a default."""

    model_config = ConfigDict(frozen=True)

    format: int = FORMAT
    model: Literal["gcn", "sage"]
    layers: int
    hidden: int
    embedding_dim: int
    embedding_cache: float = 1.0
    precision: Literal["fp32", "bf16"] = "fp32"
    classes: list[Any]
    label_type: str
    positive: int | None = None
    unlabelled: Literal["ignore", "negative"] = "ignore"
    # In a bipartite graph, the sides that had labels.
    sides: list[str] | None = None
    features: dict[Literal["given", "structural"], list[str]]
    graph: TrainingGraph | None = None
    # The settings that made the parts and the structural features.
    seed: int
    partition: dict[str, Any]
    approximate: dict[str, Any]
    mine: dict[str, Any] | None = None
    traverse: dict[str, Any] | None = None
    other_stages: dict[str, dict[str, Any]] = {}

    @property
    def feature_settings(self) -> dict[str, dict[str, Any]]:
        """The settings of each stage that offered features."""
        return self.model_dump(include={"mine", "traverse"}, exclude_none=True) | self.other_stages


class SageShape(BaseModel):
    """The GraphSAGE network in a model of rank's."""

    columns: list[int]
    layers: int
    hidden: int
    fanout: int


class RankerDescription(BaseModel):
    """A model of rank's: boosted trees, GraphSAGE or a blend, over the table of `features`."""

    model_config = ConfigDict(frozen=True)

    format: int = RANKER_FORMAT
    model: Literal["trees", "sage", "blend"]
    # The trees' share of the log-odds. At 0 they only imitate GraphSAGE, to give the reasons.
    trees_share: float
    # The share of the variance in GraphSAGE's log-odds that such trees explain.
    fidelity: float | None
    sage: SageShape | None
    # Added to the log-odds of each, to undo the sampling and weighting of the classes.
    trees_offset: float
    sage_offset: float
    # Each model that was tried, and its average precision on the validation split.
    candidates: dict[str, float]
    classes: list[Any]
    positive: int
    unlabelled: Literal["ignore", "negative"]
    sides: list[str] | None
    # The node table's features, and the other columns of the table of `features`.
    features: dict[Literal["given", "structural"], list[str]]
    graph: TrainingGraph
    seed: int
    # The settings of `features` and of each stage that it read.
    recipe: dict[str, dict[str, Any]]


class RecommenderDescription(BaseModel):
    """A model of recommend's. Each of its two parts is present if it has a share in the scores."""

    model_config = ConfigDict(frozen=True)

    format: int = RECOMMENDER_FORMAT
    model: Literal["embedding", "filter", "blend"]
    # The fields of the engine's `FilterWeights` and `EmbeddingWeights`.
    filter: dict[str, Any] | None
    embedding: dict[str, Any] | None
    embedding_dim: int
    filter_share: float
    # The input's names for `src`, `dst` and `time`.
    columns: dict[str, str]


@dataclass(frozen=True)
class _ModelFile:
    """`name` is what the user calls the file, and `file` is where it is read."""

    name: str
    file: Location

    def tensor(self, name: str) -> NDArray[Any]:
        with _opened(self.file) as content:
            values: NDArray[Any] = content.get_tensor(name)
        return values

    def table(self, name: Literal["classes", "embedding_ids", "users", "items"]) -> pa.Table:
        """The classes or the ids in the user's own type. Ids are in the order of their rows."""
        import pyarrow as pa

        return pa.ipc.open_stream(self.tensor(name).tobytes()).read_all()


@dataclass(frozen=True)
class SavedRanker(_ModelFile):
    description: RankerDescription


@dataclass(frozen=True)
class SavedModel(_ModelFile):
    description: Description

    def embedding_blocks(self) -> Iterator[tuple[slice, NDArray[Any]]]:
        with _opened(self.file) as content:
            table = content.get_slice(_TABLE)
            rows, width = table.get_shape()
            step = max(1, _BLOCK_BYTES // (4 * width))
            for start in range(0, rows, step):
                block = slice(start, min(start + step, rows))
                yield block, table[block]


@dataclass(frozen=True)
class SavedRecommender(_ModelFile):
    description: RecommenderDescription

    def table_offset(self) -> int:
        """The byte at which the embedding table starts, for reading it without mapping it."""
        size = int.from_bytes(self.file.read(0, 8), "little")
        header = json.loads(self.file.read(8, 8 + size))
        return 8 + size + int(header[_TABLE]["data_offsets"][0])


AnyModel = SavedModel | SavedRanker | SavedRecommender


def is_recommender(url: str) -> bool:
    """A look at the header alone. What is wrong with a file is left for `open_model` to say."""
    with (
        suppress(InputError, ValueError, KeyError, TypeError),
        _opened(Location.of(url)) as content,
    ):
        return bool(json.loads(content.metadata()["graphmill"])["format"] == RECOMMENDER_FORMAT)
    return False


def open_model(url: str) -> AnyModel:
    file = Location.of(url)
    with _opened(file) as content:
        metadata = content.metadata() or {}
        text, names = metadata.get("graphmill", ""), set(content.keys()) - {_TABLE}
        found = _checksum(text, {name: content.get_tensor(name) for name in names})
    try:
        stored = json.loads(text)
        if stored["format"] > RECOMMENDER_FORMAT:
            raise InputError(f"{file}: a later graphmill wrote this model; upgrade to use it")
        if stored["format"] > 1 and metadata.get("sha256") != found:
            raise InputError(f"{file}: is damaged: it does not match its checksum")
        if stored["format"] == RECOMMENDER_FORMAT:
            return SavedRecommender(url, file, RecommenderDescription.model_validate(stored))
        if stored["format"] == RANKER_FORMAT:
            return SavedRanker(url, file, RankerDescription.model_validate(stored))
        return SavedModel(url, file, Description.model_validate(stored))
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, ValidationError):
        raise InputError(f"{file}: is safetensors, but no model of graphmill's") from None


def write_model(
    sink: IO[bytes],
    description: Description | RankerDescription,
    tensors: Mapping[str, NDArray[Any]],
    classes: pa.Array,
    embeddings: tuple[pa.Table, Iterable[NDArray[Any]]] | None = None,
) -> None:
    """`embeddings` are the vertices' ids, and their float32 rows in blocks."""
    import pyarrow as pa

    tables = {"classes": pa.table({"class": classes})}
    if embeddings is None:
        write_file(sink, description, tensors, tables)
        return
    assert isinstance(description, Description)
    ids, blocks = embeddings
    shape = [len(ids), description.embedding_dim]
    write_file(sink, description, tensors, tables | {"embedding_ids": ids}, (shape, blocks))


def write_file(
    sink: IO[bytes],
    description: BaseModel,
    tensors: Mapping[str, NDArray[Any]],
    tables: Mapping[str, pa.Table],
    embeddings: tuple[list[int], Iterable[NDArray[Any]]] | None = None,
) -> None:
    """`embeddings` are the embedding table's shape, and its float32 rows in blocks."""
    import numpy as np
    import pyarrow as pa
    from safetensors.numpy import save

    tensors = {name: np.ascontiguousarray(values) for name, values in tensors.items()}
    for name, table in tables.items():
        with pa.ipc.new_stream(packed := pa.BufferOutputStream(), table.schema) as stream:
            stream.write_table(table)
        tensors[name] = np.frombuffer(packed.getvalue(), np.uint8)
    text = json.dumps(description.model_dump(), default=str)
    content = save(tensors, {"graphmill": text, "sha256": _checksum(text, tensors)})
    if embeddings is None:
        sink.write(content)
        return
    shape, blocks = embeddings
    # The library wants every tensor in memory, so the table is declared here and streamed after.
    start = 8 + int.from_bytes(content[:8], "little")
    first = len(content) - start
    offsets = [first, first + 4 * shape[0] * shape[1]]
    entry = {_TABLE: {"dtype": "F32", "shape": shape, "data_offsets": offsets}}
    header = json.dumps(json.loads(content[8:start]) | entry).encode()
    header += b" " * (-len(header) % 8)
    sink.write(len(header).to_bytes(8, "little") + header + content[start:])
    for block in blocks:
        sink.write(block.tobytes())


def _checksum(description: str, tensors: Mapping[str, NDArray[Any]]) -> str:
    checksum = hashlib.sha256(description.encode())
    for name, values in sorted(tensors.items()):
        checksum.update(f"{name}{values.shape}{values.dtype}".encode() + values.tobytes())
    return checksum.hexdigest()


@contextmanager
def _opened(file: Location) -> Iterator[Any]:
    from safetensors import SafetensorError, safe_open

    try:
        info = file.info()
        if info["type"] == "directory":
            raise InputError(f"{file}: is a folder; name the model.safetensors in it")
        path = file.url if file.is_local else _download(file, stamp(info) or object()).name
        with safe_open(path, "numpy") as content:
            yield content
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(
            f"{file}: no such model file; `graphmill rank`, `recommend` or `train` writes one"
        ) from None
    except PermissionError:
        raise InputError(f"{file}: permission denied") from None
    except (SafetensorError, TypeError) as error:  # NumPy lacks some of its types.
        raise InputError(f"{file}: is truncated, damaged or no model file ({error})") from None


@lru_cache(maxsize=1)
def _download(file: Location, _version: object) -> IO[bytes]:
    """The copy goes when the cache lets go of it."""
    copy = tempfile.NamedTemporaryFile(suffix=".safetensors")  # noqa: SIM115
    file.filesystem.get_file(file.path, copy.name)
    return copy
