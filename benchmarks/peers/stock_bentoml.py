"""A stock BentoML service."""

import os

import bentoml
from PIL import Image

from benchmarks.peers.classifier import load_classifier


@bentoml.service(workers=int(os.environ["PEER_WORKERS"]), logging={"access": {"enabled": False}})
class Classifier:
    def __init__(self) -> None:
        self._classify = load_classifier()

    @bentoml.api
    def predict(self, image: Image.Image) -> int:
        return self._classify(image)
