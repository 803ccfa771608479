import pytest
import torch

from protolens.schemas.errors import UserError
from protolens.training.loop.device import exact_kernels, on_device, pick_device


@pytest.fixture
def gpus(monkeypatch):
    """What torch would say of these GPUs. No kernel runs."""
    capabilities = [(8, 9), (6, 1), (7, 0), (13, 0), (10, 0)]
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: len(capabilities),
        "get_device_capability": capabilities.__getitem__,
        "get_device_name": lambda index: f"number {index}",
        "get_arch_list": lambda: ["sm_75", "sm_86", "sm_90a", "sm_120", "compute_120"],
    }
    for name, answer in answers.items():
        monkeypatch.setattr(torch.cuda, name, answer)


@pytest.mark.usefixtures("gpus")
@pytest.mark.parametrize(
    ("name", "found"), [(None, "cuda:0"), ("cpu", "cpu"), ("cuda", "cuda:0"), ("cuda:3", "cuda:3")]
)
def test_the_device_can_be_chosen(name, found):
    with on_device(name):
        assert str(pick_device()) == found
    assert str(pick_device()) == "cuda:0"


@pytest.mark.usefixtures("gpus")
@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cuda:1", "is sm_61"),
        ("cuda:2", "is sm_70"),
        ("cuda:4", "is sm_100"),
        ("cuda:5", "no device cuda:5"),
        ("gpu", "must be cpu, cuda"),
    ],
)
def test_a_device_that_cannot_work_is_refused_at_once(name, cause):
    with pytest.raises(UserError, match=cause), on_device(name):
        pass


def test_exact_kernels_leave_torch_as_it_was():
    def settings():
        return torch.backends.cudnn.conv.fp32_precision, torch.backends.cudnn.deterministic

    before = settings()
    with exact_kernels():
        assert settings() == ("ieee", True)
    assert settings() == before != ("ieee", True)
