"""YAML descriptions of hardware: a server platform, and a network topology."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError, field_validator, model_validator

from graphmill.configs import units
from graphmill.configs.base import Section
from graphmill.configs.errors import InputError
from graphmill.configs.parsing import dotted, parse_yaml

S = TypeVar("S", bound=Section)
PLATFORMS = Path(__file__).parent / "platforms"
MARKS = ("published", "assumed")
_MAX_WORKERS = 999_999
# By the type of pydantic's error, where its own message would not help.
_PROBLEMS = {
    "missing": "it is missing",
    "extra_forbidden": "there is no such figure",
    "model_type": "it needs `name: value` pairs under it",
    "list_type": "it must be a list, such as `[a, b]`",
}


def is_file(name: str) -> bool:
    """Whether a setting that takes a name or a file holds a file, whose path is absolute by now."""
    return os.path.isabs(name) or "://" in name


def platform_file(name: str) -> str:
    known = sorted(file.stem for file in PLATFORMS.glob("*.yaml"))
    if name in known:
        return str(PLATFORMS / f"{name}.yaml")
    if not is_file(name):
        raise InputError(f"there is no platform {name!r}; choose {', '.join(known)} or a YAML file")
    return name


def _figure(read: Callable[[object], object] = lambda value: value) -> BeforeValidator:
    """A value that may be wrapped as `{published: …}` or `{assumed: …}`."""

    def unwrap(value: object) -> object:
        if isinstance(value, Mapping):
            if len(value) != 1 or next(iter(value)) not in MARKS:
                raise ValueError("a figure is marked either `published` or `assumed`")
            (value,) = value.values()
        if value is None:
            raise ValueError("the figure is missing")
        return read(value)

    return BeforeValidator(unwrap)


Count = Annotated[int, Field(ge=1, le=1024), _figure()]
Size = Annotated[int, _figure(units.size)]
Rate = Annotated[float, _figure(units.rate)]
Time = Annotated[float, _figure(units.duration)]
Power = Annotated[float, _figure(units.watts)]
Name = Annotated[str, _figure()]


class Chip(Section):
    """One CPU or accelerator. Bandwidths are one way."""

    memory: Size
    memory_bandwidth: Rate
    power: Power
    links: Count
    link_bandwidth: Rate


class Cpus(Chip):
    count: Count
    topology: Name
    idle_power: Power


class Module(Chip):
    flops: Annotated[float, _figure(units.flops)]


class Accelerators(Section):
    count: Count
    topology: Name


class Pcie(Section):
    switches: Count
    cpus_each: Count
    accelerators_each: Count
    linked: Annotated[bool, _figure()]
    bandwidth: Rate


class Nics(Section):
    count: Annotated[int, Field(ge=0, le=1024), _figure()]
    attached_to: Annotated[Literal["cpus", "pcie"], _figure()]
    bandwidth: Rate
    latency: Time


class ModuleFile(Section):
    """A file that gives an accelerator module, alone or as part of a platform."""

    model_config = Section.model_config | {"extra": "ignore"}
    module: Module


class Platform(Section):
    name: str
    cpus: Cpus
    accelerators: Accelerators
    module: Module
    pcie: Pcie
    nics: Nics
    latency: Time

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        pcie, cpus = self.pcie, self.cpus
        if pcie.switches * pcie.accelerators_each != self.accelerators.count:
            raise ValueError(
                f"accelerators.count is {self.accelerators.count}, but pcie.switches × "
                f"pcie.accelerators_each is {pcie.switches * pcie.accelerators_each}"
            )
        if pcie.cpus_each > cpus.count or pcie.switches * pcie.cpus_each % cpus.count:
            raise ValueError(
                f"cpus.count is {cpus.count}, which {pcie.switches} pcie.switches with "
                f"pcie.cpus_each {pcie.cpus_each} do not serve evenly"
            )
        if cpus.idle_power > cpus.power:
            raise ValueError("cpus.idle_power is above cpus.power")
        return self


class Cable(Section):
    a: str
    b: str
    bandwidth: Rate | None = None
    latency: Time | None = None

    @model_validator(mode="before")
    @classmethod
    def _pair(cls, value: object) -> object:
        if not isinstance(value, Mapping) and not (isinstance(value, list) and len(value) == 2):
            raise ValueError("a link is `[a, b]` or `{a: …, b: …, bandwidth: …, latency: …}`")
        return dict(zip("ab", value, strict=True)) if isinstance(value, list) else value


class TopologyFile(Section):
    name: str | None = None
    workers: list[str]
    switches: list[str] = Field(default_factory=list)
    aggregators: list[str] = Field(default_factory=list)
    hosts: Count = 1
    bandwidth: Rate | None = None
    latency: Time | None = None
    links: list[Cable]

    @field_validator("workers", mode="before")
    @classmethod
    def _numbered(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        if not value.isdecimal() or int(value) > _MAX_WORKERS:
            raise ValueError(f"give a count of up to {_MAX_WORKERS:,}, or a list of names")
        return [f"w{number}" for number in range(int(value))]

    @field_validator("switches", "aggregators", mode="before")
    @classmethod
    def _blank_is_empty(cls, value: object) -> object:
        return [] if value is None else value

    @property
    def nodes(self) -> list[str]:
        return [*self.workers, *self.aggregators, *self.switches]

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        known: set[str] = set()
        for node in self.nodes:
            if node in known:
                raise ValueError(f"{node} is declared twice")
            known.add(node)
        if len(self.workers) < 2 or len(self.workers) % self.hosts:
            raise ValueError(
                "workers must be two or more, and the same number on each of the hosts"
            )
        for number, link in enumerate(self.links, 1):
            if unknown := {link.a, link.b} - known:
                raise ValueError(f"link {number} ends at {min(unknown)}, which is not declared")
            if link.a == link.b:
                raise ValueError(f"link {number} joins {link.a} to itself")
        return self


def read_hardware(model: type[S], content: bytes, place: str) -> tuple[S, list[str]]:
    """The description, and the names of its figures that are not marked as published."""
    lines: dict[str, str] = {}
    values: Any = parse_yaml(content, place, lines)
    if not isinstance(values, dict):
        raise InputError(f"{place}: expected `name: value` pairs")
    try:
        described = model.model_validate(values)
    except ValidationError as invalid:
        # A misspelt name is also a missing one, and the misspelling is the better thing to show.
        error = min(invalid.errors(), key=lambda each: each["type"] != "extra_forbidden")
        name = ".".join(str(part + 1 if isinstance(part, int) else part) for part in error["loc"])
        problem = error["msg"].removeprefix("Value error, ")
        parts = (lines.get(name, place), name, _PROBLEMS.get(error["type"], problem))
        raise InputError(": ".join(filter(None, parts))) from None
    figures = (name for name in dotted(values) if name != "name" and not name.endswith(MARKS[0]))
    return described, [name.removesuffix(f".{MARKS[1]}") for name in figures]
