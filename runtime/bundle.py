"""A bundle on disk, checked before anything in it is used."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from protolens.runtime.storage import file_hash, whole_file
from protolens.schemas.base import read_versioned
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import BUNDLE_FORMAT, Precision, Sidecar

SIDECAR = "model.json"
GRAPH = "model.onnx"
INT8_GRAPH = "model.int8.onnx"
PROBES = "probes.npz"


def patch_file(prototype: int) -> str:
    return f"prototypes/{prototype}.jpg"


def content_version(sidecar: Sidecar) -> str:
    """A hash of all that decides a reply. It stays when a bundle is measured again."""
    content = sidecar.model_dump(
        mode="json", exclude={"name", "version", "accuracy"}, exclude_defaults=True
    )
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def check_is_bundle(folder: Path) -> None:
    if (folder / "run.json").is_file():
        raise UserError(
            f"{folder} is a run, not a bundle. Make one: protolens export {folder} --out BUNDLE"
        )
    if not (folder / SIDECAR).is_file():
        cause = f"it has no {SIDECAR}" if folder.is_dir() else "there is no such folder"
        raise UserError(f"{folder} is not a bundle: {cause}.")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    sidecar: Sidecar

    @classmethod
    def open(cls, folder: Path) -> Self:
        check_is_bundle(folder)
        sidecar = read_versioned(folder / SIDECAR, Sidecar, BUNDLE_FORMAT)
        if content_version(sidecar) != sidecar.version:
            raise UserError(f"{folder / SIDECAR} was altered after export. Export the run again.")

        def check(names: list[str]) -> None:
            for name in names:
                if not (folder / name).is_file():
                    raise UserError(f"The bundle {folder} is incomplete: {name} is missing.")
                if file_hash(folder / name) != sidecar.files[name]:
                    raise UserError(f"{folder / name} is damaged or altered: its hash has changed.")

        # A few large graphs, beside thousands of small pictures.
        graphs = [name for name in sidecar.files if ".onnx" in name]
        with ThreadPoolExecutor(1) as beside:
            checked = beside.submit(check, graphs)
            check([name for name in sidecar.files if name not in graphs])
            checked.result()
        return cls(folder, sidecar)

    def graph(self, precision: Precision) -> Path:
        name = INT8_GRAPH if precision == "int8" else GRAPH
        if name not in self.sidecar.files:
            raise UserError(f"The bundle {self.folder} has no {precision} graph.")
        return self.folder / name

    def picture(self, prototype: int) -> bytes | None:
        """The prototype's patch as a JPEG, if the bundle has pictures."""
        name = patch_file(prototype)
        return self.read(name) if name in self.sidecar.files else None

    def read(self, name: str) -> bytes:
        """A file as it was when the bundle was opened, and never that of a later export."""
        with suppress(FileNotFoundError):
            data = (self.folder / name).read_bytes()
            if hashlib.sha256(data).hexdigest() == self.sidecar.files[name]:
                return data
        raise UserError(f"{self.folder} has changed since it was opened. Load it again.")

    def write_sidecar(self) -> None:
        with whole_file(self.folder / SIDECAR) as draft:
            draft.write_text(self.sidecar.model_dump_json(), encoding="utf-8")
