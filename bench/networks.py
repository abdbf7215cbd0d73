"""Eight kinds of inference network, with random weights. Each comes with the size of its input."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torchvision import models

Network = Callable[[Tensor], Tensor]


def ready(module: nn.Module, like: Tensor) -> nn.Module:
    return module.to(like).eval().requires_grad_(False)


def convolutions(*widths: int) -> nn.Sequential:
    """3x3, each followed by a ReLU. The weights keep the signal's size."""
    layers = [nn.Conv2d(before, after, 3, padding=1) for before, after in pairwise(widths)]
    for layer in layers:
        nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(*(part for layer in layers for part in (layer, nn.ReLU())))


def doubled(image: Tensor) -> Tensor:
    return nn.functional.interpolate(image, scale_factor=2)


def ssd_mobilenet(like: Tensor) -> Network:
    """Up to the scores: the suppression of overlapping boxes depends on the data."""
    model = ready(models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None), like)
    return lambda image: model.head(list(model.backbone(image).values()))["cls_logits"]


def yolo_tiny(like: Tensor) -> Network:
    stem = [part for a, b in pairwise([3, 16, 32, 64, 128]) for part in (convolutions(a, b), nn.MaxPool2d(2))]
    parts = [
        nn.Sequential(*stem, convolutions(128, 256)),
        nn.Sequential(nn.MaxPool2d(2), convolutions(256, 512, 1024), nn.Conv2d(1024, 256, 1)),
        nn.Sequential(convolutions(256, 512), nn.Conv2d(512, 255, 1)),
        nn.Conv2d(256, 128, 1),
        nn.Sequential(convolutions(384, 256), nn.Conv2d(256, 255, 1)),
    ]
    early, late, coarse, narrow, fine = (ready(part, like) for part in parts)

    def detect(image: Tensor) -> Tensor:
        near = early(image)
        far = late(near)
        joined = torch.cat([doubled(narrow(far)), near], 1)
        return torch.cat([coarse(far).flatten(), fine(joined).flatten()])

    return detect


def pose(like: Tensor) -> Network:
    """Part of VGG-19, then stages that each refine the maps of joints and limbs."""
    maps = 57
    features = ready(nn.Sequential(models.vgg19().features[:23], convolutions(512, 256, 128)), like)
    stages = [
        ready(nn.Sequential(convolutions(width, 128, 128, 128), nn.Conv2d(128, maps, 1)), like)
        for width in [128, *[128 + maps] * 5]
    ]

    def estimate(image: Tensor) -> Tensor:
        seen = features(image)
        guess = stages[0](seen)
        for stage in stages[1:]:
            guess = stage(torch.cat([seen, guess], 1))
        return guess

    return estimate


def super_resolution(like: Tensor) -> Network:
    parts = convolutions(3, 64, 64, 32), nn.Conv2d(32, 3 * 9, 3, padding=1), nn.PixelShuffle(3)
    network: Network = ready(nn.Sequential(*parts), like)
    return network


def u_net(like: Tensor) -> Network:
    widths = [3, 64, 128, 256, 512, 1024]
    downs = [ready(convolutions(a, b, b), like) for a, b in pairwise(widths)]
    ups = [ready(convolutions(a + b, b, b), like) for a, b in pairwise(widths[:0:-1])]

    def segment(image: Tensor) -> Tensor:
        seen = [downs[0](image)]
        for down in downs[1:]:
            seen.append(down(nn.functional.max_pool2d(seen[-1], 2)))
        image = seen.pop()
        for up in ups:
            image = up(torch.cat([doubled(image), seen.pop()], 1))
        return image

    return segment


NETWORKS: dict[str, tuple[Callable[[Tensor], Network], tuple[int, int]]] = {
    "resnet-50": (lambda like: ready(models.resnet50(), like), (224, 224)),
    "inception-v3": (lambda like: ready(models.inception_v3(init_weights=False), like), (299, 299)),
    "vgg-19": (lambda like: ready(models.vgg19(), like), (224, 224)),
    "ssd-mobilenet": (ssd_mobilenet, (320, 320)),
    "yolo-tiny": (yolo_tiny, (416, 416)),
    "pose": (pose, (256, 456)),
    "super-resolution": (super_resolution, (321, 481)),
    "u-net": (u_net, (256, 256)),
}


def inference(name: str, device: str = "cuda") -> Callable[[], Tensor]:
    """One image, in bfloat16."""
    build, size = NETWORKS[name]
    image = torch.randn(1, 3, *size, device=device, dtype=torch.bfloat16)
    with torch.device(device):
        network = build(image)
    result = network(image)
    if not result.isfinite().all() or not result.any():
        raise ValueError(
            f"{name} gives only zeros, or a value that is not finite, so its digest shows little"
        )
    return lambda: network(image)
