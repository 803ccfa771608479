"""A stock LitServe server, on the port given as its argument."""

import os
import sys
from typing import Any

import litserve
from PIL import Image

from benchmarks.peers.classifier import load_classifier


class Classifier(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self._classify = load_classifier()

    def decode_request(self, request: Any) -> Image.Image:
        return Image.open(request["image"].file)

    def predict(self, image: Image.Image) -> int:
        return self._classify(image)

    def encode_response(self, label: int) -> dict[str, int]:
        return {"label": label}


if __name__ == "__main__":
    from starlette.formparsers import MultiPartParser

    # An upload that has moved to disk cannot be passed to a worker process.
    MultiPartParser.spool_max_size = 2**26
    workers = int(os.environ["PEER_WORKERS"])
    litserve.LitServer(Classifier(), accelerator="cpu", workers_per_device=workers).run(
        "127.0.0.1", int(sys.argv[1]), log_level="warning", generate_client_file=False
    )
