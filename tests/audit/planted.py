"""A tiny ResNet whose classes differ only by the colour of one planted square."""

import numpy as np
import torch
from PIL import Image
from scipy import ndimage
from timm.models import BasicBlock, ResNet, register_model

from protolens.audit.methods.base import Job
from protolens.audit.subject import Subject, Target, as_image
from protolens.runtime.images import resize
from protolens.schemas.audit import Settings
from protolens.training.models.network import NEVER
from protolens.training.runs import Run
from tests.support import tiny_recipe, train_tiny

SIZE, SQUARE = 64, 16
COLOURS = {"blue": (30, 50, 230), "green": (30, 210, 40), "red": (230, 30, 30)}


@register_model
def planted_resnet(pretrained=False, **options):
    """Its first layer answers to strong colours only. The others are random, and mostly local."""
    model = ResNet(BasicBlock, (1, 1), channels=(16, 32), zero_init_last=False, num_classes=0)
    model.layer3 = model.layer4 = torch.nn.Identity()
    model.pretrained_cfg = {"architecture": "planted", "mean": (0.5,) * 3, "std": (0.25,) * 3}
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.bias.data.uniform_(-0.02, 0)
            layer.running_var.uniform_(0.5, 1.5)
        elif isinstance(layer, torch.nn.Conv2d) and layer.kernel_size == (3, 3):
            layer.weight.data *= torch.nn.functional.pad(torch.ones(1, 1), [1] * 4, value=0.1)
    hues = torch.nn.functional.normalize(torch.randn(64, 3))
    model.conv1.weight.data = hues[..., None, None] * torch.rand(64, 1, 7, 7) / 24
    model.bn1.bias.data.fill_(-0.8)
    # The last channel is silent, which `plant_head` turns into a constant.
    model.layer2[0].bn2.bias.data[-1] = -100
    return model


def draw(colour, seed, corner=None):
    """Pixels of a grey, blotchy ground with the square, and the square's mask."""
    generator = np.random.default_rng(seed)
    ground = Image.fromarray(generator.integers(112, 144, (8, 8, 3), np.uint8))
    pixels = np.array(ground.resize((SIZE, SIZE)))
    x, y = corner or generator.integers(4, SIZE - SQUARE - 4, 2)
    mask = np.zeros((SIZE, SIZE), bool)
    mask[y : y + SQUARE, x : x + SQUARE] = True
    if colour:
        pixels[mask] = COLOURS[colour]
    return pixels, mask


def write_data(folder):
    seeds = iter(range(1000))
    for split, count in (("train", 24), ("test", 4)):
        for colour in COLOURS:
            for number in range(count):
                pictures = draw(colour, next(seeds))
                for top, picture in zip(("images", "masks/square"), pictures, strict=True):
                    file = folder / top / split / colour / f"{number}.png"
                    file.parent.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(picture).save(file)


def train_on(folder, kind, regions=False):
    """A model of cells that sees photos whole, or one of two regions, each half as wide."""
    fixed = {"size": 32, "glance_size": 64, "box": 0.5, "tolerance": 0, "thrifty": False}
    settings = fixed if regions else None
    small = {"backbone": "planted_resnet", "image_size": SIZE, "dimensions": 16}
    if kind == "tesnet":
        small["least_epoch"] = 0  # Its head is replaced.
    out = folder / f"{kind}-{regions}"
    run = train_tiny(folder / "images", out, tiny_recipe(kind, regions=settings, **small))
    if kind == "tesnet":
        plant_head(run.network)
        run.save(out, overwrite=True)
    return out


@torch.no_grad()
def plant_head(network):
    """Each class's score rises with its own colour and with nothing else, so the truth is known."""
    addon, vectors = network.head.addon, network.head.vectors
    plain = [torch.tensor(each).expand(SIZE, SIZE, 3) for each in COLOURS.values()]
    features = network.backbone(torch.stack(plain))[0][:, 27].repeat(1, len(addon.centre) // 32)
    addon.centre.zero_()[-1] = -1
    addon.whiten.copy_(torch.eye(len(addon.whiten)))
    addon.linear.weight.zero_()[:3] = torch.linalg.pinv(features).T
    addon.linear.weight[3, -1] = 1
    vectors.copy_(torch.eye(vectors.shape[1])[:3].repeat_interleave(len(vectors) // 3, 0))


def without_inner_biases(subject):
    """LRP loses the share of a unit that its bias alone drives, and here there are many."""
    for name, layer in subject.network.backbone.model.named_modules():
        if isinstance(layer, torch.nn.BatchNorm2d) and name != "bn1":
            layer.bias.masked_fill_(layer.bias > -1, 0)
    return subject


def opened(folder, wide=False):
    subject = Subject(Run.open(folder))
    if wide:
        subject.network.look_on_below.fill_(-NEVER)
    subject.network.widen_below.fill_(-NEVER if wide else NEVER)
    return subject


def points_at(values, mask):
    """The strongest 3% of the map lie mostly on the square or at its edge: 14% of the image."""
    values = ndimage.uniform_filter(values.numpy(), 5)
    top = values >= np.quantile(values, 0.97)
    return ndimage.maximum_filter(mask, 9)[top].mean() > 0.6


def job_for(subject, pixels, target=None, **settings):
    image = as_image(resize(Image.fromarray(pixels), subject.size))
    predicted = subject.predict(image)
    target = target or Target("class", predicted)
    return Job(subject, image, target, predicted, Settings(**{"effort": 0.3, **settings}))
