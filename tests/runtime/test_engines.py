import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest

from protolens.runtime.bundle import Bundle
from protolens.runtime.engines import choice
from protolens.runtime.engines.batching import Batcher
from protolens.runtime.engines.choice import choose_engine, open_engine
from protolens.runtime.images import decode
from protolens.runtime.model import Model
from protolens.runtime.probes import check_probes
from protolens.schemas.errors import UserError
from protolens.training.runs import Run
from tests.support import wait_until


@pytest.fixture
def files(drawn):
    return [path.read_bytes() for path in sorted(drawn.glob("images/test/*/*.jpg"))]


@pytest.fixture
def without_gpu(monkeypatch):
    monkeypatch.setattr(choice, "has_gpu", lambda: False)


def measured(folder, passed):
    """The bundle with only these lower precisions recorded as passed."""
    bundle = Bundle.open(folder)
    accuracy = [
        each.model_copy(update={"passed": each.precision in ("float32", *passed)})
        for each in bundle.sidecar.accuracy
    ]
    return replace(bundle, sidecar=bundle.sidecar.model_copy(update={"accuracy": accuracy}))


def test_the_engines_agree_in_float32(bundle_of, kind, files):
    one, other = (Model(bundle_of(kind), name, "float32") for name in ("onnxruntime", "openvino"))
    for data in files:
        photo = decode(data, one.size)
        expected, found = one.infer(photo), other.infer(photo)
        assert found.keys() == expected.keys()
        assert found["similarities"] == pytest.approx(expected["similarities"], abs=1e-3)


def test_a_reply_is_the_same_alone_and_among_others(model, files):
    alone = [model.predict(data) for data in files]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.predict, files * 3)) == alone * 3


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_more_cores_and_larger_outputs_change_no_bit(run_of, bundle_of, kind, files, precision):
    bundle = Bundle.open(bundle_of(kind))
    engine = open_engine(bundle, ("openvino", precision), 2)
    images = [decode(data, bundle.sidecar.preprocessing.size).pixels[None] for data in files]
    expected = [engine.run(image) for image in images]
    side = Run.open(run_of(kind)).network.backbone.size
    assert engine.use_all_cores(images[0][:, :side, :side].astype(np.float32))
    for image, plain in zip(images, expected, strict=True):
        found = engine.run(image, ["maps", "features"], alone=True)
        assert all(np.array_equal(found[name], plain[name]) for name in plain)


@pytest.mark.usefixtures("without_gpu")
def test_only_a_precision_that_passed_is_used(bundle_of, monkeypatch):
    monkeypatch.setattr(choice, "cpu_flags", lambda: {"avx512_vnni"})
    failed, passed = measured(bundle_of("tesnet"), []), measured(bundle_of("tesnet"), ["int8"])
    assert choose_engine(failed, 1, None, None).precision == "float32"
    assert choose_engine(passed, 1, None, None).precision == "int8"
    with pytest.raises(UserError, match="protolens verify"):
        choose_engine(failed, 1, None, "int8")


@pytest.mark.parametrize(
    ("flags", "order"),
    [
        ({"amx_bf16", "avx512_bf16", "avx512_vnni"}, ["bfloat16", "int8", "float32", "float32"]),
        ({"avx512_bf16", "avx512_vnni"}, ["int8", "bfloat16", "float32", "float32"]),
        ({"avx_vnni"}, ["int8", "float32", "float32"]),
        ({"avx2"}, ["float32", "float32", "int8"]),
        (set(), ["float32", "float32", "int8"]),
    ],
)
def test_the_order_follows_the_cpu(monkeypatch, flags, order):
    monkeypatch.setattr(choice, "cpu_flags", lambda: flags)
    monkeypatch.setattr(choice, "has_bfloat16", lambda: "avx512_bf16" in flags)
    assert [precision for _, precision in choice.cpu_settings()] == order


@pytest.mark.usefixtures("without_gpu")
def test_a_library_that_fails_in_its_own_way_is_passed_over(bundle_of, monkeypatch, caplog):
    def fail(*_):
        raise RuntimeError("no such\ninstruction")

    monkeypatch.setattr("protolens.runtime.engines.open_vino.OpenVinoEngine", fail)
    bundle = measured(bundle_of("tesnet"), ["int8"])
    assert choose_engine(bundle, 1, None, None).name == "onnxruntime"
    assert "no such instruction" in caplog.text
    with pytest.raises(UserError, match=r"openvino \w+ cannot run tesnet: no such instruction"):
        choose_engine(bundle, 1, "openvino", None)


@pytest.mark.skipif(choice.has_gpu(), reason="needs a host without a GPU")
def test_an_unusable_gpu_is_passed_over_and_prints_nothing(bundle_of, monkeypatch, capfd):
    asked, session = [], onnxruntime.InferenceSession

    def noted(*arguments, providers, **options):
        asked.extend(each[1]["device_id"] for each in providers if isinstance(each, tuple))
        return session(*arguments, providers=providers, **options)

    folder = bundle_of("tesnet")
    capfd.readouterr()
    monkeypatch.setattr(choice, "gpu_count", lambda: 2)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: print("Failed to load"))
    monkeypatch.setattr(onnxruntime, "InferenceSession", noted)
    for worker in range(3):
        assert Model(folder, precision="float32", worker=worker).engine.name == "openvino"
    assert asked == [0, 1, 0]
    assert capfd.readouterr().out == ""


def test_the_probes_catch_an_engine_that_computes_something_else(bundle_of):
    bundle = Bundle.open(bundle_of("tesnet"))
    engine = open_engine(bundle, ("openvino", "int8"), 1)
    check_probes(bundle, engine)
    sound = engine.run
    engine.run = lambda pixels, extras: sound(pixels // 4, extras)
    with pytest.raises(UserError, match="start-up probes"):
        check_probes(bundle, engine)


@pytest.mark.skipif(choice.has_gpu(), reason="needs a host without a GPU")
def test_cuda_never_falls_back_unnoticed(bundle_of):
    with pytest.raises(UserError, match="CUDA"):
        Model(bundle_of("tesnet"), "cuda")


@pytest.mark.gpu
def test_cuda_agrees_with_the_reference(bundle_of, kind, files):
    cuda, reference = Model(bundle_of(kind)), Model(bundle_of(kind), "onnxruntime")
    assert cuda.engine.name == "cuda"
    for photo in (decode(data, cuda.size) for data in files):
        expected = reference.infer(photo)["similarities"]
        assert cuda.infer(photo)["similarities"] == pytest.approx(expected, abs=1e-3)


def test_a_batch_takes_what_is_queued_and_waits_for_nothing():
    class Held:
        batch_size, batches, release = 4, [], threading.Event()

        def run(self, pixels, extras):
            self.batches.append(np.count_nonzero(pixels))
            self.release.wait(30)
            return {"label": pixels[:, 0]}

    batcher = Batcher(Held())
    with ThreadPoolExecutor(6) as pool:
        answers = [pool.submit(batcher.run, np.array([1]))]
        wait_until(lambda: Held.batches)
        answers += [pool.submit(batcher.run, np.array([number])) for number in range(2, 7)]
        wait_until(lambda: len(batcher._waiting) == 5)
        Held.release.set()
    assert [answer.result()["label"] for answer in answers] == [1, 2, 3, 4, 5, 6]
    assert Held.batches == [1, 4, 1]
