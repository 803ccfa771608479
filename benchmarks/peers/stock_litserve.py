"""A stock LitServe server, on the port given as its argument."""

import os
import sys

import litserve
from fastapi import Request
from PIL import Image

from benchmarks.peers.classifier import load_classifier


class Classifier(litserve.LitAPI):
    def setup(self, device: str) -> None:
        self._classify = load_classifier()

    def decode_request(self, request: Request) -> Image.Image:
        return Image.open(request["image"].file)

    def predict(self, image: Image.Image) -> int:
        return self._classify(image)

    def encode_response(self, label: int) -> dict[str, int]:
        return {"label": label}


if __name__ == "__main__":
    workers = int(os.environ["PEER_WORKERS"])
    litserve.LitServer(Classifier(), accelerator="cpu", workers_per_device=workers).run(
        "127.0.0.1", int(sys.argv[1]), log_level="warning", generate_client_file=False
    )
