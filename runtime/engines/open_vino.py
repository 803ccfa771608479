"""OpenVINO, the fast CPU engine: the backbone at the chosen precision, all else in float32.

The graph encodes every region, and then ignores those after the one that settled the label. This
engine gets the same outputs, and never encodes those.
"""

import threading
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

from protolens.runtime.engines import NEED_EVERY_LOOK, WHOLE, Outputs
from protolens.runtime.engines.open_vino_parts import Parts
from protolens.runtime.host import has_bfloat16, release_memory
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
        with ThreadPoolExecutor(1) as beside:
            backbone = beside.submit(
                _compile, core, parts.backbone, self._rounded, threads, threads
            )
            exact = partial(_compile, core, hint="f32", streams=threads, threads=threads)
            self._chooser = parts.chooser and exact(parts.chooser)
            self._widener = parts.widener and exact(parts.widener)
            self._head = cache(lambda names: exact(parts.head(names)))
            head = self._head(parts.usual)
        self._backbone = backbone.result()
        self._lone_backbone: openvino.CompiledModel | None = None
        self._compiling = threading.Lock()
        self._local = threading.local()
        # OpenVINO's binding can deadlock if two threads make a process's first call together.
        self._infer(head, [np.zeros(shape, np.float32) for shape in parts.encoded.values()])
        release_memory()

    def run(self, pixels: Pixels, extras: Collection[str] = (), alone: bool = False) -> Outputs:
        if WHOLE in extras:
            return self._as_one_region(pixels)
        crops, found = pixels, {}
        if self._chooser:
            (crops,), regions = self._infer(self._chooser, [pixels])
            found["regions"] = regions.copy()
        if alone and self._threads > 1 and self._compiling.acquire(blocking=False):
            # Once, and beside the work: compiling would add a second to every start.
            threading.Thread(target=self.use_all_cores, args=(crops[:1].copy(),)).start()
        backbone = (alone and self._lone_backbone) or self._backbone
        encoded = [np.zeros(shape, np.float32) for shape in self._parts.encoded.values()]
        names = (*self._parts.usual, *(name for name in self._parts.large if name in extras))
        for look, crop in enumerate(self._looks(pixels, crops)):
            for every, result in zip(encoded, self._infer(backbone, [crop]), strict=True):
                every[look] = result[0]
            outputs = dict(zip(names, self._infer(self._head(names), encoded), strict=True))
            if NEED_EVERY_LOOK.isdisjoint(extras) and outputs.get("looks") == look + 1:
                break
        return found | {name: values.copy() for name, values in outputs.items() if name != WHOLE}

    def _as_one_region(self, pixels: Pixels) -> Outputs:
        [crop] = self._looks(pixels, pixels[:0])
        [features] = self._infer(self._backbone, [crop])
        every = [np.resize(features, shape) for shape in self._parts.encoded.values()]
        usual = self._parts.usual
        return {WHOLE: self._infer(self._head(usual), every)[usual.index(WHOLE)].copy()}

    def _looks(self, pixels: Pixels, chosen: np.ndarray) -> Iterator[np.ndarray]:
        yield from chosen[:, None]
        if self._widener:
            yield self._infer(self._widener, [pixels])[0]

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
