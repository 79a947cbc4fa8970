"""Inputs and stored outputs as Prefect assets. Prefect emits their events when the task ends."""

import posixpath
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from prefect.assets import Asset, AssetProperties
from prefect.context import AssetContext

from graphmill.configs.addresses import masked
from graphmill.configs.base import Section, mark
from graphmill.tasks.runtime.results import StageResult

_LONGEST_KEY = 512


def record(result: StageResult, inputs: Iterable[str]) -> None:
    """Make the current task materialise a stage's output from these files and its upstream tasks.

    The asset is the stage's folder in the store, so each run adds to the history of one asset.
    """
    if (context := AssetContext.get()) is None:
        return
    output = _asset(folder_of(result))
    context.downstream_assets.add(output)
    # A data frame is copied into the store under its hash, which would be a new asset every day.
    copies = (result.output.folder.parent.parent.parent / "inputs").url + "/"
    upstream = [_asset(each) for each in inputs if not each.startswith(copies)]
    context.upstream_assets |= {*upstream}
    context.upstream_assets -= {output}
    context.materialized_by = "graphmill"
    metadata = {"key": result.key, "reused": result.cached, "tables": result.outputs}
    context.add_asset_metadata(output.key, metadata)
    context.update_tracked_assets()


def folder_of(result: StageResult) -> str:
    """The folder of all the outputs of its stage."""
    return result.output.folder.parent.parent.url


def paths_in(settings: Section) -> list[str]:
    """The files, folders and URLs that a section names."""
    declared = type(settings).model_fields.items()
    values = (getattr(settings, name) for name, field in declared if mark(field, "path"))
    given = [each for value in values for each in (value if isinstance(value, list) else [value])]
    return [each for each in given if each and "/" in each]


def _asset(url: str) -> Asset:
    """The key leaves out a URL's password and query, and the characters that Prefect refuses."""
    if "://" in url:
        parts = urlsplit(masked(url))
        url = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
    else:
        url = f"file://{url}"
    key = re.sub(r"[^\w:/.=+*@~-]", "_", url)[:_LONGEST_KEY]
    return Asset(key=key, properties=AssetProperties(name=posixpath.basename(url)))
