"""The server's settings, from flags or `PROTOLENS_*` variables."""

import difflib
import json
import math
import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr, ValidationError, field_validator

from protolens.runtime.engines.choice import gpu_count
from protolens.runtime.host import usable_cpus
from protolens.schemas.base import Record
from protolens.schemas.errors import UserError, describe
from protolens.schemas.sidecar import EngineName, Precision
from protolens.service.model_store import is_tag

PREFIX = "PROTOLENS_"
_READ_BY_TRAINING = {"cache", "cache_gb"}
# Kubernetes injects these for each Service whose name starts with "protolens".
_SERVICE_LINK = re.compile(r"(\w+_)?(service_host|service_port(_\w+)?|port_\d+_(tcp|udp|sctp)\w*)")
_LINK_VALUES = ("tcp://", "udp://", "sctp://")
# Beyond about this many engine threads, one process's Python work becomes the limit.
_CORES_PER_WORKER = 8


class Settings(Record):
    bundles: list[Path] = Field(min_length=1)
    host: str = "127.0.0.1"
    port: Annotated[int, Field(ge=1, le=65535)] = 3000
    engine: EngineName | None = None
    precision: Precision | None = None
    workers: PositiveInt | None = None
    threads: PositiveInt | None = None
    max_queue: PositiveInt | None = None
    upload_timeout: PositiveFloat = 20
    # Longer than a load balancer's, or it would reuse a connection just as the server closes it.
    keep_alive: PositiveInt = 620
    root_path: str = ""
    cors_origins: tuple[str, ...] = ()
    api_key: Annotated[SecretStr, Field(min_length=1)] | None = None
    access_log: bool = True
    keep: Path | None = None
    keep_gb: PositiveFloat = 1

    @field_validator("bundles", mode="before")
    @classmethod
    def _split_like_path(cls, value: Any) -> Any:
        """Or a JSON list, since a tag holds a colon."""
        if not isinstance(value, str):
            return value
        return json.loads(value) if value.startswith('["') else _parts(value, os.pathsep)

    @field_validator("root_path")
    @classmethod
    def _plain_path(cls, value: str) -> str:
        path = "".join(f"/{part}" for part in _parts(value, "/"))
        if not re.fullmatch(r"(/[\w~-][\w.~-]*)*", path, re.ASCII):
            raise ValueError("it must be a plain path, such as /vision")
        return path

    @field_validator("cors_origins", mode="before")
    @classmethod
    def _as_browsers_send_them(cls, value: Any) -> Any:
        listed = _parts(value if isinstance(value, str) else ",".join(value), ",")
        origins = [each.strip().lower().removesuffix("/") for each in listed]
        if not all(re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/\s*]+", each) for each in origins):
            raise ValueError("each must be an origin, such as https://example.com, or *")
        return [re.sub(r"^(https://.+):443$|^(http://.+):80$", r"\1\2", each) for each in origins]

    @field_validator("keep", mode="before")
    @classmethod
    def _off_if_empty(cls, value: Any) -> Any:
        return value or None

    @field_validator("api_key", mode="before")
    @classmethod
    def _strip_newline(cls, value: Any) -> Any:
        """A Secret made from a file ends in a newline, which no header can carry."""
        return value.strip() if isinstance(value, str) else value

    @property
    def worker_count(self) -> int:
        return worker_count(self.workers, self.engine)

    @property
    def threads_per_worker(self) -> int:
        return self.threads or max(1, usable_cpus() // self.worker_count)

    def as_environment(self) -> dict[str, str]:
        """How the workers, which are separate processes, receive the settings."""
        values = self.model_dump(exclude_none=True)
        values["bundles"] = json.dumps(
            # Links and tags are followed anew at each reload.
            [str(each if is_tag(each) else each.absolute()) for each in self.bundles]
        )
        values["cors_origins"] = ",".join(self.cors_origins)
        if self.keep:
            values["keep"] = self.keep.absolute()
        if self.api_key:
            values["api_key"] = self.api_key.get_secret_value()
        return {PREFIX + name.upper(): str(value) for name, value in values.items()}


def worker_count(asked: int | None, engine: str | None) -> int:
    """By default, enough for the cores, and the same number for each GPU."""
    if asked:
        return asked
    gpus = max(1, min(gpu_count(), usable_cpus())) if engine in (None, "cuda") else 1
    return gpus * math.ceil(usable_cpus() / _CORES_PER_WORKER / gpus)


def _parts(text: str, separator: str) -> list[str]:
    return [part for part in text.split(separator) if part]


def load_settings(**flags: object) -> Settings:
    """Flags that are not None win over variables."""
    given = _from_environment() | {name: flag for name, flag in flags.items() if flag is not None}
    if not given.get("bundles"):
        raise UserError(f"Name a bundle to serve, as an argument or in {PREFIX}BUNDLES.")
    try:
        return Settings.model_validate(given)
    except ValidationError as error:
        raise UserError(f"A setting is not valid. {describe(error.errors())}") from None


def _from_environment() -> dict[str, object]:
    values: dict[str, object] = {}
    for variable, value in os.environ.items():
        name = variable.removeprefix(PREFIX).lower()
        injected = _SERVICE_LINK.fullmatch(name) or value.startswith(_LINK_VALUES)
        if not variable.startswith(PREFIX) or injected or name in _READ_BY_TRAINING:
            continue
        if name not in Settings.model_fields:
            close = difflib.get_close_matches(name, Settings.model_fields, n=1)
            hint = f" Did you mean {PREFIX}{close[0].upper()}?" if close else ""
            raise UserError(f"{variable} is not a setting.{hint}")
        values[name] = value
    return values
