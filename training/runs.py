"""A run on disk: its record, its weights and its curves."""

import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor, nn

from protolens.data.photos import Photos
from protolens.runtime.storage import whole_folder
from protolens.schemas.base import read_versioned
from protolens.schemas.errors import UserError
from protolens.schemas.run import RUN_FORMAT, RunRecord
from protolens.training.features.sight import Sight
from protolens.training.features.store import FeatureStore
from protolens.training.models.head import Head
from protolens.training.models.kinds import STAGES
from protolens.training.models.network import Network
from protolens.training.sentences.generator import Generator

RECORD = "run.json"
WEIGHTS = "weights.safetensors"
NARRATOR_WEIGHTS = "narrator.safetensors"
CURVES = "curves"


@dataclass(frozen=True)
class Run:
    record: RunRecord
    network: Network
    narrator: Generator | None = None

    @classmethod
    def open(cls, folder: Path) -> Self:
        """On the CPU, frozen. It needs no network connection."""
        if (folder / "model.json").is_file():
            raise UserError(f"{folder} is a bundle, and this needs the run that `train` wrote.")
        if not (folder / RECORD).is_file():
            cause = f"it has no {RECORD}" if folder.is_dir() else "there is no such folder"
            raise UserError(f"{folder} is not a run: {cause}.")
        record = read_versioned(folder / RECORD, RunRecord, RUN_FORMAT)
        sight = Sight.blank(record)
        try:
            weights = safetensors.torch.load_file(folder / WEIGHTS)
            network = Network(
                sight, _blank_head(record, sight.channels, weights), len(record.labels)
            )
            network.load_state_dict(weights)
        except (OSError, SafetensorError, KeyError, RuntimeError) as error:
            raise UserError(f"{folder / WEIGHTS} is missing or damaged: {error}") from error
        narrator = _open_narrator(folder / NARRATOR_WEIGHTS, record, sight.channels)
        return cls(record, network.requires_grad_(False).eval(), narrator)

    def photos(self, data: Path | None = None) -> Photos:
        """`data` is where DATA is now, if it has moved."""
        if data is None:
            return Photos(Path(self.record.data), self.record.levels)
        return Photos(data.parent if data.is_file() else data, self.record.levels)

    def store(self, photos: Photos) -> FeatureStore:
        return self.network.sight.store(photos)

    def save(self, folder: Path, overwrite: bool = False, curves: Path | None = None) -> None:
        assert (self.narrator is None) == (self.record.narrator is None)
        record = self.record.model_copy(update={"format_version": RUN_FORMAT})
        with whole_folder(folder, RECORD, overwrite) as draft:
            (draft / WEIGHTS).write_bytes(_weights(self.network))
            if self.narrator is not None:
                (draft / NARRATOR_WEIGHTS).write_bytes(_weights(self.narrator))
            (draft / RECORD).write_text(record.model_dump_json(indent=1), encoding="utf-8")
            if curves is not None and curves.is_dir():
                shutil.copytree(curves, draft / CURVES)


def _blank_head(record: RunRecord, channels: int, weights: dict[str, Tensor]) -> Head:
    """Of the shape that `weights` need. They gain what their format lacks."""
    recipe, labels, stages, heads = record.recipe, record.labels, STAGES[record.kind], []
    normal = None if record.normal is None else labels.index(record.normal)
    members = [f"head.members.{member}." for member in range(recipe.members)]
    for start in members if recipe.members > 1 else ["head."]:
        own = {
            name.removeprefix(start): weights[name] for name in weights if name.startswith(start)
        }
        heads.append(stages.blank_head(recipe, channels, len(labels), normal, own))
        weights |= {start + name: values for name, values in own.items()}
    return stages.joined(heads) if recipe.members > 1 else heads[0]


def _weights(module: nn.Module) -> bytes:
    return safetensors.torch.save(
        {name: each.cpu().contiguous() for name, each in module.state_dict().items()}
    )


def _open_narrator(path: Path, record: RunRecord, channels: int) -> Generator | None:
    if (narrator := record.narrator) is None:
        return None
    generator = Generator(narrator.settings, channels, len(record.labels), len(narrator.words))
    try:
        generator.load_state_dict(safetensors.torch.load_file(path))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UserError(f"{path} is missing or damaged: {error}") from error
    return generator.requires_grad_(False).eval()
