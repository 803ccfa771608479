"""Where training runs: the device, its precision, and the other ranks under `torchrun`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, distributed

from protolens.runtime.host import has_bfloat16, usable_cpus


def pick_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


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
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    if cuda := torch.cuda.is_available():
        torch.cuda.set_device(pick_device())
    distributed.init_process_group("cpu:gloo,cuda:nccl" if cuda else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def sum_over_ranks(values: Tensor) -> Tensor:
    if world_size() > 1:
        distributed.all_reduce(values)
    return values


def wait_for_ranks() -> None:
    sum_over_ranks(torch.zeros(1))
