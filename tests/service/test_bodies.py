"""The parsers of request bodies, and the spools that hold them."""

import base64
import errno
import io
import json
import tempfile
import tracemalloc
from contextlib import ExitStack

import pytest
from hypothesis import given
from hypothesis import strategies as st

from protolens.schemas.errors import NoRoomError, OverloadedError
from protolens.schemas.kserve import Instances
from protolens.service import json_bodies, spool
from protolens.service.spool import Spool
from tests.service.parsers import check_any, check_strings, form_images, v1_images, v2_images

FILES = st.lists(st.binary(max_size=60), min_size=1, max_size=4)
STEPS = st.integers(1, 40)
PART = b'--b\r\nContent-Disposition: form-data; name="%s"; filename="a"\r\n\r\n%s\r\n'


@pytest.fixture(scope="class")
def short_steps():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_bodies, "_LONG_STRING", 16)
        patch.setattr(json_bodies, "_STEP", 13)
        yield


@pytest.mark.usefixtures("short_steps")
class TestInAnyPieces:
    @given(st.lists(st.text('ab"\\/\n\x01u0,]', max_size=50)), STEPS)
    def test_strings_read_as_the_standard_library_reads_them(self, strings, step):
        check_strings(json.dumps(strings).encode(), step)

    @given(FILES, STEPS)
    def test_base64_with_any_escapes_gives_the_files(self, files, step):
        instances = [{"b64": base64.encodebytes(each).decode()} for each in files]
        text = json.dumps({"instances": instances}).replace("/", "\\/").replace("+", "\\u002B")
        assert v1_images(text.encode(), step) == files

    @given(FILES, STEPS)
    def test_binary_tensors_give_the_files_unless_cut_off(self, files, step):
        binary = b"".join(len(each).to_bytes(4, "little") + each for each in files)
        tensor = {"name": "a", "datatype": "BYTES", "shape": [len(files)]}
        sized = tensor | {"parameters": {"binary_data_size": len(binary)}}
        head = json.dumps({"inputs": [sized]}).encode()
        assert v2_images(head + binary, step, str(len(head))) == files
        assert v2_images(head + binary[:-1], step, str(len(head))) is None

    @given(FILES, STEPS, st.integers(1, 200))
    def test_a_form_gives_its_images_unless_cut_off(self, files, step, lost):
        body = b"".join(PART % (b"image", each) + PART % (b"other", b"x") for each in files)
        assert form_images(body + b"--b--", step) == files
        assert form_images((body + b"--b--")[:-lost], step) is None

    @given(
        st.lists(st.sampled_from([b'{"instances":[', b'{"b64":"', b"\\", b'"}', b"]}", b"QUJD"]))
    )
    def test_scraps_of_a_body_are_only_ever_refused(self, scraps):
        check_any(b"".join(scraps), 3)


def test_a_large_json_body_is_never_whole_in_memory(monkeypatch):
    monkeypatch.setattr(spool, "_PHONE_PHOTO", 2**20)
    tracemalloc.start()
    with Spool() as held:
        body = json_bodies.JsonBody(held, "")
        for piece in (b'{"instances": [{"b64": "', *[b"AAAA" * 2**16] * 80, b'"}]}'):
            body.write(piece)
        with body.image(body.parse(Instances).instances[0].b64) as file:
            assert file.seek(0, io.SEEK_END) == 3 * 2**16 * 80
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * 2**20


def test_bodies_share_one_limit_for_memory_and_one_for_all(monkeypatch):
    monkeypatch.setattr(spool, "_IN_MEMORY", 15)
    monkeypatch.setattr(spool, "MAX_HELD_BYTES", 25)
    for _ in range(2):
        with ExitStack() as stack:
            first, second, third = (stack.enter_context(Spool()) for _ in range(3))
            first.write(b"a" * 10)
            second.write(b"b" * 4)
            second.write(b"c" * 6)
            assert [isinstance(each.whole(), io.BytesIO) for each in (first, second)] == [1, 0]
            assert second.section(3, 5).read() == b"bc"
            with pytest.raises(OverloadedError):
                third.write(bytes(10))


@pytest.mark.parametrize("failing", ["write", "open"])
def test_a_full_disk_is_named(monkeypatch, failing):
    def on_full_disk():
        if failing == "open":
            raise OSError(errno.ENOSPC, "No space left on device")
        return open("/dev/full", "w+b")

    monkeypatch.setattr(tempfile, "TemporaryFile", on_full_disk)
    monkeypatch.setattr(spool, "_PHONE_PHOTO", 5)
    with pytest.raises(NoRoomError), Spool() as body:
        body.write(bytes(10))
    assert Spool._held == Spool._in_memory == 0
