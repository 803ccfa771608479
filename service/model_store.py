"""Bundles in BentoML's model store."""

import os
import re
import subprocess
import sys
from pathlib import Path

from protolens.runtime.bundle import SIDECAR, Bundle
from protolens.schemas.errors import UserError

_TAG = re.compile(r"[a-z0-9][a-z0-9_.-]*:[a-z0-9_.-]+")
# `protolens serve` gives BentoML a home of its own, and names the user's here.
USERS_HOME = "_PROTOLENS_BENTOML_HOME"


def is_tag(source: Path) -> bool:
    return bool(_TAG.fullmatch(str(source))) and not source.exists()


def save(folder: Path, name: str | None = None) -> str:
    """Returns the new tag."""
    import bentoml
    from bentoml.exceptions import BentoMLException

    bundle = Bundle.open(folder)
    sidecar = bundle.sidecar
    name = name or sidecar.name.lower().replace(" ", "-")
    try:
        tag = bentoml.Tag.from_str(name)
    except (ValueError, BentoMLException) as error:
        raise UserError(f"BentoML does not take {name!r}. Choose a --tag. {error}") from None
    labels = {"kind": sidecar.kind, "bundle_version": sidecar.version}
    try:
        with bentoml.models.create(tag if tag.version else tag.name, labels=labels) as model:
            copy_bundle(bundle, Path(model.path))
            Bundle.open(Path(model.path))
    except BentoMLException as error:
        raise UserError(f"BentoML did not store {name}: {error}") from None
    return str(model.tag)


def locate(source: Path) -> Path:
    """The folder of a tag, such as `birds:latest`. A folder is returned as it is."""
    if not is_tag(source):
        return source
    # In a process of its own, as BentoML reads its home only once.
    home = {"BENTOML_HOME": os.environ[USERS_HOME]} if USERS_HOME in os.environ else {}
    command = [sys.executable, "-P", "-m", "bentoml", "models", "get", str(source), "-o", "path"]
    # It would wrap a long path at the terminal's width.
    environment = os.environ | home | {"PYTHONUTF8": "1", "COLUMNS": "100000"}
    found = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8")
    if found.returncode:
        raise UserError(
            f"{source} is no folder, and BentoML's model store has no such tag. "
            "`bentoml models list` shows what it has."
        )
    return Path(found.stdout.strip())


def copy_bundle(bundle: Bundle, target: Path) -> None:
    """Only the files that belong to it. Opening the copy shows whether they changed meanwhile."""
    for name in bundle.sidecar.files:
        (target / name).parent.mkdir(exist_ok=True)
        (bundle.folder / name).copy(target / name)
    (bundle.folder / SIDECAR).copy(target / SIDECAR)
