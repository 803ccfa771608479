"""The images of an Open Inference request: in its JSON, or after it as binary data."""

import math
import re
import sys
from functools import partial

from protolens.schemas.errors import UserError
from protolens.schemas.open_inference import InferenceRequest
from protolens.service.calls import Opener, already_open
from protolens.service.json_bodies import JsonBody
from protolens.service.multipart import MAX_BATCH, too_many_images
from protolens.service.spool import Spool

JSON_LENGTH = "inference-header-content-length"
_EXPECTED = '{"inputs": [{"name": "image", "datatype": "BYTES", "shape": [1], "data": ["BASE64"]}]}'
_PREFIX = 4  # bytes of each binary element's length


class InferenceBody:
    def __init__(self, text: Spool, binary: Spool, json_length: str | None) -> None:
        if json_length is not None and not re.fullmatch(r"[0-9]{1,12}", json_length):
            raise UserError("Inference-Header-Content-Length must be a number of bytes.")
        self._json, self._binary = JsonBody(text, _EXPECTED), binary
        self._json_left = sys.maxsize if json_length is None else int(json_length)

    def write(self, chunk: bytes) -> None:
        text, binary = chunk[: self._json_left], chunk[self._json_left :]
        self._json_left -= len(text)
        self._json.write(text)
        self._binary.write(binary)

    def parse(self) -> tuple[InferenceRequest, list[Opener]]:
        request = self._json.parse(InferenceRequest)
        if self._json.is_long(request.id or ""):
            raise UserError("The id is too long.")
        [tensor] = request.inputs
        size = tensor.parameters and tensor.parameters.binary_data_size
        if (size or 0) != self._binary.length or (size and tensor.data):
            raise UserError("binary_data_size must be the length of all that follows the JSON.")
        rows = ([each] if isinstance(each, str) else each for each in tensor.data or ())
        images: list[Opener] = [partial(self._json.image, each) for row in rows for each in row]
        images = images or self._binary_images()
        if len(images) > MAX_BATCH:
            raise too_many_images()
        # Some clients copy the shape from the model's metadata.
        if not images or math.prod(tensor.shape) not in (len(images), -1):
            raise self._json.refusal(f"Its shape does not fit its {len(images)} images.")
        return request, images

    def _binary_images(self) -> list[Opener]:
        images: list[Opener] = []
        at = 0
        while at < self._binary.length and len(images) <= MAX_BATCH:
            start = at + _PREFIX
            at = start + int.from_bytes(self._binary.read(at, start), "little")
            if at > self._binary.length:
                raise UserError("The binary data is cut off, or a file lacks its 4-byte length.")
            images.append(already_open(self._binary.section(start, at)))
        return images
