"""What a peer serves: the plain backbone and a linear layer, chosen by PEER_* variables."""

import os
from collections.abc import Callable

import numpy as np
from PIL import Image

import protolens.runtime  # noqa: F401  It switches usage reports off.

SIZE = 224
Backbone = Callable[[np.ndarray], np.ndarray]


def load_classifier() -> Callable[[Image.Image], int]:
    load = {"torch": _torch, "onnxruntime": _onnx_runtime, "openvino": _open_vino}
    backbone = load[os.environ["PEER_ENGINE"]](
        os.environ["PEER_MODEL"], int(os.environ["PEER_THREADS"])
    )
    width = backbone(np.zeros((1, SIZE, SIZE, 3), np.uint8)).size
    # Only time is measured, so the last layer's weights need no training.
    weights = np.random.default_rng(0).standard_normal((width, 200), np.float32)

    def classify(image: Image.Image) -> int:
        pixels = np.array(image.convert("RGB").resize((SIZE, SIZE), Image.Resampling.BICUBIC))
        return int((backbone(pixels[None]) @ weights).argmax())

    return classify


def _torch(name: str, threads: int) -> Backbone:
    import torch

    from protolens.training.features.timm_models import create_model

    torch.set_num_threads(threads)
    model = create_model(name, SIZE, pretrained=True)[0].eval()

    @torch.inference_mode()
    def run(pixels: np.ndarray) -> np.ndarray:
        return model((torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225).numpy()

    return run


def _onnx_runtime(graph: str, threads: int) -> Backbone:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    return lambda pixels: session.run(None, {"image": pixels})[0]


def _open_vino(graph: str, threads: int) -> Backbone:
    from protolens.runtime.quiet_openvino import openvino

    model = openvino.Core().read_model(graph)
    model.reshape([1, SIZE, SIZE, 3])
    settings = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    compiled = openvino.compile_model(model, "CPU", settings | {"ENABLE_HYPER_THREADING": True})
    return lambda pixels: compiled([pixels])[0]
