"""Choosing the engine and precision for a bundle on this host."""

import ctypes
import logging
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from protolens.runtime.bundle import Bundle
from protolens.runtime.engines import Engine
from protolens.runtime.host import cpu_flags, has_bfloat16
from protolens.runtime.probes import check_probes
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import EngineName, Precision

logger = logging.getLogger("protolens")

Setting = tuple[EngineName, Precision]


def open_engine(bundle: Bundle, setting: Setting, threads: int, gpu: int = 0) -> Engine:
    """Load without any check."""
    return engine_for(bundle.graph(setting[1]), setting, threads, gpu)


def engine_for(graph: Path, setting: Setting, threads: int, gpu: int = 0) -> Engine:
    """The imports wait, as each library costs time and memory."""
    name, precision = setting
    if name == "openvino":
        from protolens.runtime.engines.open_vino import OpenVinoEngine

        return OpenVinoEngine(graph, precision, threads)
    from protolens.runtime.engines.onnx_runtime import OnnxRuntimeEngine

    return OnnxRuntimeEngine(graph, cuda=name == "cuda", gpu=gpu)


def cpu_settings() -> list[Setting]:
    """What this CPU can run, fastest first."""
    if not find_spec("openvino"):
        return [("onnxruntime", "float32")]
    flags = cpu_flags()
    bfloat16: list[Setting] = [("openvino", "bfloat16")] if has_bfloat16() else []
    int8: list[Setting] = [("openvino", "int8")]
    float32: list[Setting] = [("openvino", "float32"), ("onnxruntime", "float32")]
    if "amx_bf16" in flags:
        return bfloat16 + int8 + float32
    if flags & {"avx512_vnni", "avx_vnni"}:
        return int8 + bfloat16 + float32
    # Without VNNI, as on Arm and on AMD's Zen 3, int8 has all of its error and none of its speed.
    return bfloat16 + float32 + int8


def gpu_count() -> int:
    """The devices that the NVIDIA driver sees, asked without loading an engine."""
    count = ctypes.c_int(0)
    for library in ("libcuda.so.1", "nvcuda.dll"):
        with suppress(OSError):
            if (driver := ctypes.CDLL(library)).cuInit(0) == 0:
                driver.cuDeviceGetCount(ctypes.byref(count))
    return count.value


def has_gpu() -> bool:
    return gpu_count() > 0


def choose_engine(
    bundle: Bundle,
    threads: int,
    engine: EngineName | None,
    precision: Precision | None,
    worker: int = 0,
) -> Engine:
    """The first setting that fits the pins, was measured, loads and passes the probes."""
    gpu: list[Setting] = [("cuda", "float32")] if engine == "cuda" or has_gpu() else []
    offered = gpu + cpu_settings()
    pinned = [
        each for each in offered if engine in (None, each[0]) and precision in (None, each[1])
    ]
    if not pinned:
        raise UserError(
            f"This host cannot run {engine or 'any engine'} at {precision or 'any precision'}. "
            f"It offers: {', '.join(' '.join(setting) for setting in offered)}."
        )
    passed = {"float32", *(each.precision for each in bundle.sidecar.accuracy if each.passed)}
    allowed = [setting for setting in pinned if setting[1] in passed]
    if not allowed and bundle.sidecar.calibration.promise:
        raise UserError(f"{bundle.folder} has a promise that is not known to hold in {precision}.")
    if not allowed:
        raise UserError(
            f"{precision} has not passed the precision check for {bundle.folder}. "
            "`protolens verify BUNDLE DATA` measures it on this host."
        )
    for setting in allowed[:-1]:
        try:
            return _checked_engine(bundle, setting, threads, worker)
        except UserError as error:
            logger.warning("Not using %s %s for %s. %s", *setting, bundle.sidecar.name, error)
    return _checked_engine(bundle, allowed[-1], threads, worker)


def _checked_engine(bundle: Bundle, setting: Setting, threads: int, worker: int) -> Engine:
    gpu = worker % max(1, gpu_count()) if setting[0] == "cuda" else 0
    try:
        engine = open_engine(bundle, setting, threads, gpu)
        check_probes(bundle, engine)
    except UserError:
        raise
    except Exception as error:  # The engines' own errors share no narrower type.
        cause = " ".join(str(error).split()) or repr(error)
        raise UserError(f"{' '.join(setting)} cannot run {bundle.sidecar.name}: {cause}") from error
    return engine
