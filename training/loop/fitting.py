"""The one optimisation loop, with its schedule, checkpoints, curves and ranks."""

import io
import zlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import lr_scheduler
from torch.utils.tensorboard import SummaryWriter

from protolens.runtime.parallel import progress
from protolens.runtime.storage import whole_file, writing_to
from protolens.schemas.errors import UserError
from protolens.schemas.recipe import Recipe, Stage
from protolens.training.features.backbone import average_window
from protolens.training.loop.batches import Batches, epoch_size
from protolens.training.loop.device import fast_dtype, mixed_precision, rank, world_size
from protolens.training.models.network import Network

# The weight that draws a free vector and its patch together while the one becomes the other.
_GAP = 3


class Objective(nn.Module):
    """A network's loss terms as a module, which is what DistributedDataParallel wraps."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor, targets: Tensor, done: float) -> dict[str, Tensor]:
        backbone = self.network.backbone
        if inputs.dtype == torch.uint8:
            inputs = average_window(backbone(inputs)[0], backbone.grid)
        head = self.network.head
        if head.anchored and head.vectors.requires_grad:
            head.leeway = max(1 - 2 * done, 0)
        terms = head.losses(inputs, targets, done)
        return terms | {"gap": _GAP * head.gap} if head.leeway else terms


@dataclass(frozen=True)
class Fitter:
    recipe: Recipe
    # Checkpoints and curves go here. With the same folder, a stage resumes after its last epoch.
    folder: Path | None

    def fit(self, title: str, stage: Stage, objective: Objective, batches: Batches) -> None:
        network = objective.network
        groups = _trainable(network, stage)
        if not stage.epochs or not groups:
            return
        device = network.class_centres.device
        steps = epoch_size(self.recipe, batches.classes) // self.recipe.batch_size
        optimiser = (
            torch.optim.AdamW(groups, eps=1e-7, fused=True)
            if self.recipe.optimiser == "adamw"
            else torch.optim.Adam(groups, fused=True)
        )
        schedule = _schedule(optimiser, stage, steps)
        scaler = torch.GradScaler(device.type, enabled=fast_dtype(device) == torch.float16)
        tunes_backbone = bool(stage.backbone_rate or stage.last_block_rate)
        network.backbone.train(tunes_backbone)
        saved = {"optimiser": optimiser, "schedule": schedule, "scaler": scaler}
        saved["weights"] = network if tunes_backbone else network.head
        checkpoint = self.folder and self.folder / f"{title}.pt"
        first = _restore(checkpoint, saved, device) if checkpoint else 0
        module = (
            objective
            if world_size() == 1
            else DistributedDataParallel(objective, find_unused_parameters=True)
        )

        sums: dict[str, float] = defaultdict(float)
        numbers = range(first * steps, stage.epochs * steps)
        for number in (
            progress(numbers, title.capitalize(), len(numbers), "step") if rank() == 0 else numbers
        ):
            epoch, step = divmod(number, steps)
            if step == 0:
                self.seed(f"{title} {epoch}")
                order = batches.epoch()
                network.head.start_epoch(steps)
                sums.clear()
            inputs, targets = (part.to(device) for part in batches.batch(order[step]))
            with mixed_precision(device):
                terms = module(inputs, targets, (number + 1) / numbers.stop)
            optimiser.zero_grad()
            scaler.scale(torch.stack([term.float() for term in terms.values()]).sum()).backward()
            scaler.step(optimiser)
            scaler.update()
            schedule.step()
            with torch.no_grad():
                network.head.after_step()
            for name, term in terms.items():
                sums[name] += term.detach() / steps
            if step == steps - 1 and rank() == 0:
                self._end_epoch(title, epoch, sums)
                if checkpoint:
                    state = {name: part.state_dict() for name, part in saved.items()}  # type: ignore[attr-defined]
                    _save(checkpoint, {"epochs": epoch + 1, **state})
        network.requires_grad_(False).eval()
        self.seed(f"after {title}")

    def seed(self, moment: str) -> None:
        """Random numbers depend on the seed and the moment alone, so a resumed run is the same."""
        torch.manual_seed(zlib.crc32(f"{self.recipe.seed} {moment}".encode()))

    def _end_epoch(self, title: str, epoch: int, means: dict[str, float]) -> None:
        if not torch.tensor(list(means.values())).isfinite().all():
            raise UserError(
                f"The loss is not finite in {title}. Lower the recipe's learning rates."
            )
        if self.folder is None:
            return
        with writing_to(self.folder), SummaryWriter(self.folder / "curves") as curves:
            for name, mean in means.items():
                curves.add_scalar(f"{title}/{name}", mean, epoch + 1)


def _trainable(network: Network, stage: Stage) -> list[dict[str, object]]:
    """Unfreeze the parts that have a rate. Only the backbone and the add-on decay."""
    head, last_block = network.head, network.backbone.last_block() if stage.last_block_rate else []
    later = set(map(id, last_block))
    earlier = [each for each in network.backbone.parameters() if id(each) not in later]
    parts = [
        (earlier, stage.backbone_rate, stage.weight_decay),
        (last_block, stage.last_block_rate, stage.weight_decay),
        (list(head.addon.parameters()), stage.addon_rate, stage.weight_decay),
        ([head.vectors], stage.prototype_rate, 0),
        (head.decision_parameters(), stage.decision_rate, 0),
    ]
    network.requires_grad_(False)
    return [
        {
            "params": [each.requires_grad_() for each in parameters],
            "lr": rate,
            "weight_decay": decay,
        }
        for parameters, rate, decay in parts
        if rate and parameters and stage.epochs
    ]


def _schedule(
    optimiser: torch.optim.Optimizer, stage: Stage, steps: int
) -> lr_scheduler.LRScheduler:
    if stage.milestones is not None:
        return lr_scheduler.MultiStepLR(
            optimiser, [epoch * steps for epoch in stage.milestones], stage.decay
        )
    peaks = [group["lr"] for group in optimiser.param_groups]
    return lr_scheduler.OneCycleLR(optimiser, peaks, stage.epochs * steps, pct_start=0.15)


def _save(checkpoint: Path, state: dict[str, object]) -> None:
    """Through memory, since torch's own writer hides that a disk is full."""
    torch.save(state, data := io.BytesIO())
    with whole_file(checkpoint) as draft:
        draft.write_bytes(data.getbuffer())


def _restore(checkpoint: Path, parts: dict[str, object], device: torch.device) -> int:
    """The number of epochs that are already done."""
    if not checkpoint.exists():
        return 0
    state = torch.load(checkpoint, map_location=device, weights_only=True)
    for name, part in parts.items():
        part.load_state_dict(state[name])  # type: ignore[attr-defined]
    return int(state["epochs"])
