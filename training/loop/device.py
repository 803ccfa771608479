"""Where training runs: the device, its precision, and the other ranks under `torchrun`."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, distributed

from protolens.runtime.host import has_bfloat16, usable_cpus
from protolens.runtime.parallel import in_order
from protolens.schemas.errors import UserError

_asked: ContextVar[str | None] = ContextVar("device", default=None)


@contextmanager
def on_device(name: str | None) -> Iterator[None]:
    """Make `pick_device` give `cpu`, `cuda` or `cuda:N`. With None it takes a GPU, if any."""
    with _asked.set(name):
        pick_device()
        yield


def pick_device() -> torch.device:
    name = _asked.get() or ("cuda" if torch.cuda.is_available() else "cpu")
    if name == "cpu":
        return torch.device("cpu")
    if not (parts := re.fullmatch(r"cuda(?::([0-9]+))?", name)):
        raise UserError(f"The device must be cpu, cuda or a numbered one like cuda:1, not {name}.")
    if parts[1] and int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
        raise UserError(f"Each rank needs a GPU of its own, so use cuda and not {name}.")
    index = int(parts[1] or os.environ.get("LOCAL_RANK", 0))
    if index >= (count := torch.cuda.device_count()):
        raise UserError(f"There is no device cuda:{index}. GPUs that PyTorch can use: {count}.")
    _check_kernels(index)
    return torch.device("cuda", index)


def _check_kernels(index: int) -> None:
    """Compiled code (sm_75) runs within its generation, and PTX (compute_75) on all later ones."""
    major, minor = torch.cuda.get_device_capability(index)
    built = torch.cuda.get_arch_list()
    targets = re.findall(r"(sm|compute)_([0-9]+)([0-9])", " ".join(built))
    if targets and not any(
        (int(first), int(second)) <= (major, minor) and (form == "compute" or int(first) == major)
        for form, first, second in targets
    ):
        raise UserError(
            f"The GPU {torch.cuda.get_device_name(index)} is sm_{major}{minor}, and this PyTorch "
            f"has code only for {', '.join(built)}. Install a PyTorch build for it, or work on "
            "the CPU, with `--device cpu` or an empty CUDA_VISIBLE_DEVICES."
        )


@contextmanager
def exact_kernels() -> Iterator[None]:
    """On a GPU: true float32, not TF32's ten bits, and convolutions that repeat their results."""
    cudnn = torch.backends.cudnn
    wanted = [
        (torch.backends.cuda.matmul, "fp32_precision", "ieee"),
        (cudnn.conv, "fp32_precision", "ieee"),  # type: ignore[attr-defined]
        (cudnn, "deterministic", True),
        (cudnn, "benchmark", False),
    ]
    with ExitStack() as restore:
        for owner, name, value in wanted:
            restore.callback(setattr, owner, name, getattr(owner, name))
            setattr(owner, name, value)
        yield


def fast_dtype(device: torch.device) -> torch.dtype:
    """The type for heavy matrix work: half width wherever the hardware has it."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if native else torch.float16
    return torch.bfloat16 if has_bfloat16() else torch.float32


def mixed_precision(device: torch.device) -> torch.autocast:
    dtype = fast_dtype(device)
    return torch.autocast(device.type, dtype, enabled=dtype != torch.float32)


def full_precision(like: Tensor) -> torch.autocast:
    return torch.autocast(like.device.type, enabled=False)


@contextmanager
def process_group() -> Iterator[None]:
    """Take this process's share of the cores, and join the other ranks if there are any."""
    share = max(1, usable_cpus() // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    torch.set_num_threads(share if "RANK" in os.environ else min(share, torch.get_num_threads()))
    if cuda := (device := pick_device()).type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def on_each_core[Item, Result](
    work: Callable[[Item], Result], items: Sequence[Item]
) -> Iterator[Result]:
    """`map` with an item for each of torch's threads, which is faster than all on each item."""
    threads = torch.get_num_threads()

    def alone(item: Item) -> Result:
        torch.set_num_threads(1)
        return work(item)

    try:
        yield from in_order(alone, items, threads=threads)
    finally:
        torch.set_num_threads(threads)


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def sum_over_ranks(values: Tensor) -> Tensor:
    if world_size() > 1:
        distributed.all_reduce(values)
    return values


def from_first_rank(values: Tensor) -> Tensor:
    """In place. Machines round differently, and must not come to different decisions."""
    if world_size() > 1:
        distributed.broadcast(values, 0)
    return values


def wait_for_ranks() -> None:
    sum_over_ranks(torch.zeros(1))
