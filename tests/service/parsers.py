"""What must hold of our parsers for any bytes. The tests and the fuzzer both call these.

uv pip install atheris && python -m tests.service.parsers -max_total_time=60
"""

import inspect
import json
import sys
from contextlib import suppress

from pydantic import RootModel

from protolens.schemas.errors import UserError
from protolens.schemas.kserve import Instances
from protolens.service.json_bodies import JsonBody
from protolens.service.multipart import ImageParts
from protolens.service.spool import Spool
from protolens.service.tensors import InferenceBody


def fed(parser, data, step):
    for start in range(0, len(data), step):
        parser.write(data[start : start + step])
    return parser


def opened(images):
    """Each file's bytes, or None."""
    found = [None] * len(images)
    for index, image in enumerate(images):
        with suppress(UserError), image() as file:
            found[index] = file.read()
    return found


def v1_images(data, step):
    with Spool() as spool, suppress(UserError):
        body = fed(JsonBody(spool, ""), data, step)
        strings = [each.b64 for each in body.parse(Instances).instances]
        return opened([lambda each=each: body.image(each) for each in strings])


def v2_images(data, step, json_length=None):
    with Spool() as text, Spool() as binary, suppress(UserError):
        return opened(fed(InferenceBody(text, binary, json_length), data, step).parse()[1])


def form_images(data, step):
    with Spool() as spool, suppress(UserError):
        parts = fed(ImageParts("multipart/form-data; boundary=b", spool), data, step)
        return [file.read() for file in parts.files()]


def check_strings(data, step):
    """A list of ASCII strings reads as it does with the standard library."""
    try:
        expected = [each.encode("ascii") for each in RootModel[list[str]](json.loads(data)).root]
        data.decode("ascii")
    except ValueError, RecursionError:
        return
    if b"\0" not in data:
        with Spool() as spool:
            body = fed(JsonBody(spool, ""), data, step)
            found = body.parse(RootModel[list[str]]).root
            assert [b"".join(body.text(each)) for each in found] == expected


def check_any(data, step):
    """Nothing but a refusal is raised, and it does not matter how the bytes arrive."""
    check_strings(data, step)
    json_length = str(data.find(b"\n") % (len(data) + 1))
    for read in (v1_images, v2_images, form_images, lambda *a: v2_images(*a, json_length)):
        assert read(data, step) == read(data, len(data) + 1)
    assert Spool._held == Spool._in_memory == 0


def fuzz():
    import atheris

    from protolens.service import json_bodies, multipart, spool, tensors

    # Small, so that short inputs reach every case.
    json_bodies._LONG_STRING, json_bodies._STEP = 16, 13
    for module in (json_bodies, multipart, spool, tensors):
        for owner in (module, *(each for each in vars(module).values() if isinstance(each, type))):
            for each in vars(owner).values():
                if inspect.isfunction(each) and each.__module__ == module.__name__:
                    atheris.instrument_func(each)
    atheris.Setup(sys.argv, lambda data: data and check_any(data[1:], data[0] % 16 + 1))
    atheris.Fuzz()


if __name__ == "__main__":
    fuzz()
