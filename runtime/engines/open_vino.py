"""OpenVINO, the fast CPU engine: the backbone at the chosen precision, all else in float32.

The graph always encodes the whole photo too, and then ignores it unless the regions leave the label
open. This engine gets the same outputs without that pass, where it would be ignored.
"""

import threading
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path

import numpy as np

from protolens.runtime.engines import NEED_WIDE_LOOK, Outputs
from protolens.runtime.engines.open_vino_parts import Parts
from protolens.runtime.host import has_bfloat16
from protolens.runtime.images import Pixels
from protolens.runtime.quiet_openvino import openvino
from protolens.schemas.errors import UserError
from protolens.schemas.sidecar import EngineName, Precision

# More cores than this do not speed one image up.
_MOST_CORES_FOR_ONE = 8


class OpenVinoEngine:
    name: EngineName = "openvino"
    batch_size = 1

    def __init__(self, graph: Path, precision: Precision, threads: int) -> None:
        if precision == "bfloat16" and not has_bfloat16():
            raise UserError("This CPU has no bfloat16 instructions.")
        self.precision, self._threads = precision, threads
        self._core = core = openvino.Core()
        self._parts = parts = Parts(core.read_model(graph))
        # In an int8 graph the hint governs the operations that were left unquantised.
        self._rounded = "bf16" if precision != "float32" and has_bfloat16() else "f32"
        self._backbone = _compile(core, parts.backbone, self._rounded, threads, threads)
        self._chooser = parts.chooser and _compile(core, parts.chooser, "f32", threads, threads)
        self._head = cache(lambda names: _compile(core, parts.head(names), "f32", threads, threads))
        self._lone_backbone: openvino.CompiledModel | None = None
        self._compiling = threading.Lock()
        self._local = threading.local()
        # OpenVINO's binding can deadlock if two threads make a process's first call together.
        self.run(np.zeros(parts.image, np.uint8))

    def run(self, pixels: Pixels, extras: Collection[str] = (), alone: bool = False) -> Outputs:
        crops, found = pixels, {}
        if self._chooser:
            crops, regions = self._infer(self._chooser, [pixels])
            found["regions"] = regions.copy()
        if alone and self._threads > 1 and self._compiling.acquire(blocking=False):
            # Once, and beside the work: compiling would add a second to every start.
            threading.Thread(target=self.use_all_cores, args=(crops[:1].copy(),)).start()
        backbone = (alone and self._lone_backbone) or self._backbone
        encoded = [np.zeros(shape, np.float32) for shape in self._parts.encoded.values()]

        def encode(*regions: int) -> None:
            for region in regions:
                results = self._infer(backbone, [crops[region : region + 1]])
                for whole, result in zip(encoded, results, strict=True):
                    whole[region] = result[0]

        def decide() -> Outputs:
            names = (*self._parts.small, *(self._parts.large if extras else ()))
            results = zip(names, self._infer(self._head(names), encoded), strict=True)
            wanted = {*self._parts.small, *extras}
            return found | {name: values.copy() for name, values in results if name in wanted}

        *chosen, last = range(len(crops))
        encode(*chosen)
        if chosen and NEED_WIDE_LOOK.isdisjoint(extras) and not (first := decide())["widened"][0]:
            return first
        encode(last)
        return decide()

    def use_all_cores(self, crop: np.ndarray) -> bool:
        """Give a lone image all cores from now on, if that changes no bit of this one's outputs."""
        cores = min(self._threads, _MOST_CORES_FOR_ONE)
        lone = _compile(self._core, self._parts.backbone, self._rounded, 1, cores)
        found, expected = (
            each.create_infer_request().infer([crop]).values() for each in (lone, self._backbone)
        )
        if same := all(map(np.array_equal, found, expected, strict=True)):
            self._lone_backbone = lone
        return same

    def _infer(
        self, part: openvino.CompiledModel, inputs: Sequence[np.ndarray]
    ) -> list[np.ndarray]:
        """The results stay valid until this thread runs the part again."""
        requests = vars(self._local).setdefault("requests", {})
        if part not in requests:
            requests[part] = part.create_infer_request()
        requests[part].infer(list(inputs), share_outputs=True)
        return [tensor.data for tensor in requests[part].output_tensors]


def _compile(
    core: openvino.Core, graph: openvino.Model, hint: str, streams: int, threads: int
) -> openvino.CompiledModel:
    settings = {
        "INFERENCE_PRECISION_HINT": hint,
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
        "ENABLE_HYPER_THREADING": True,
    }
    return core.compile_model(graph, "CPU", settings)
