"""Workloads on NVIDIA's libraries, through PyTorch. Reads a workload's name from each line of its input,
and answers with the seconds that one round took, a digest of its result, and the share of the round's steps
that it ran. Its argument, if any, is the share to aim for."""

import hashlib
import sys
import time
from collections.abc import Callable
from functools import cache, partial

import torch
import torchvision
from networks import NETWORKS, inference
from torch import Tensor, nn

Step = Callable[[], Tensor]


def random(*shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(*shape, device="cuda", dtype=dtype)


def resnet(batch: int) -> Step:
    model = torchvision.models.resnet50().cuda().eval().requires_grad_(False)
    images = random(batch, 3, 224, 224)
    return lambda: model(images)


def encoder() -> nn.Module:
    layer = nn.TransformerEncoderLayer(512, 8, 2048, dropout=0, activation="gelu", batch_first=True)
    return nn.TransformerEncoder(layer, 6).to("cuda", torch.bfloat16)


def transformer(batch: int, length: int) -> Step:
    model, inputs = encoder().eval().requires_grad_(False), random(batch, length, 512, dtype=torch.bfloat16)
    return lambda: model(inputs)


def training() -> Step:
    model, inputs = encoder(), random(32, 512, 512, dtype=torch.bfloat16)

    def step() -> Tensor:
        gradients = torch.autograd.grad(model(inputs).float().exp().mean(), list(model.parameters()))
        return gradients[0]

    return step


def graph_replay() -> Step:
    step, graph = transformer(1, 16), torch.cuda.CUDAGraph()
    step()
    with torch.cuda.graph(graph):
        result = step()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay


def on_matrix(function: Callable[[Tensor], Tensor], size: int, dtype: torch.dtype) -> Step:
    matrix = random(size, size, dtype=dtype)
    return lambda: function(matrix)


def integer_division() -> Step:
    over, under = (torch.randint(1, 1 << bits, (4096, 4096), device="cuda") for bits in (40, 20))
    return lambda: over // under


def cholesky() -> Step:
    root = random(2048, 2048, dtype=torch.float64)
    matrix = root @ root.T + torch.eye(2048, device="cuda")
    return lambda: torch.linalg.cholesky(matrix)


def integers(limit: int, *shape: int) -> Tensor:
    return torch.randint(limit, shape, device="cuda")


def embedding_bag() -> Step:
    table, bags = random(1 << 18, 128), integers(1 << 18, 1 << 14, 32)
    return lambda: nn.functional.embedding_bag(bags, table)


def cross_entropy() -> Step:
    scores, labels = random(4096, 32000), integers(32000, 4096)
    return lambda: nn.functional.cross_entropy(scores, labels, reduction="none")


def enlarged(image: Tensor) -> Tensor:
    return nn.functional.interpolate(image[None, None], scale_factor=2, mode="bicubic")


# Each workload, and how many steps make a round of about a tenth of a second on an H100.
WORKLOADS: dict[str, tuple[Callable[[], Step], int]] = {
    "resnet50-batch-64": (lambda: resnet(64), 8),
    "resnet50-batch-1": (lambda: resnet(1), 20),
    "transformer": (lambda: transformer(32, 512), 30),
    "transformer-short": (lambda: transformer(1, 16), 20),
    "transformer-training": (training, 8),
    "graph-replay": (graph_replay, 600),
    "tiny-launches": (lambda: on_matrix(torch.neg, 8, torch.float32), 20000),
    "matmul": (lambda: on_matrix(lambda m: m @ m, 4096, torch.bfloat16), 400),
    "fft": (lambda: on_matrix(lambda m: torch.fft.rfft2(m)[:64].real, 4096, torch.float32), 800),
    "eigh": (lambda: on_matrix(torch.linalg.eigvalsh, 1024, torch.float64), 8),
    "float64-math": (lambda: on_matrix(lambda m: m.abs().pow(m) / m.cos(), 4096, torch.float64), 150),
    "sort": (lambda: on_matrix(lambda m: m.flatten().sort()[0], 2048, torch.float32), 200),
    "integer-division": (integer_division, 400),
    "softmax": (lambda: on_matrix(lambda m: m.softmax(1), 4096, torch.float32), 800),
    "top-k": (lambda: on_matrix(lambda m: m.topk(64)[0], 4096, torch.float32), 150),
    "cholesky": (cholesky, 40),
    "prefix-sum": (lambda: on_matrix(lambda m: (m > 0).cumsum(1), 4096, torch.float32), 250),
    "bicubic": (lambda: on_matrix(enlarged, 2048, torch.float32), 100),
    "log-gamma": (lambda: on_matrix(torch.lgamma, 4096, torch.float32), 40),
    "qr": (lambda: on_matrix(lambda m: torch.linalg.qr(m)[1], 2048, torch.float32), 6),
    "embedding-bag": (embedding_bag, 400),
    "unique": (lambda: integers(1 << 20, 1 << 22).unique, 100),
    "argmax": (lambda: on_matrix(lambda m: m.argmax(1), 4096, torch.float32), 1500),
    "nonzero": (lambda: on_matrix(lambda m: (m > 1).nonzero(), 4096, torch.float32), 300),
    "cross-entropy": (cross_entropy, 150),
    **{name: (partial(inference, name), 20) for name in NETWORKS},
}


@cache
def prepare(name: str) -> Step:
    torch.manual_seed(0)
    return WORKLOADS[name][0]()


def main() -> None:
    torch.use_deterministic_algorithms(True)
    torch.utils.deterministic.fill_uninitialized_memory = False
    share = float(sys.argv[1]) if len(sys.argv) > 1 else 1.0
    for name in map(str.strip, sys.stdin):
        step, full = prepare(name), WORKLOADS[name][1]
        steps = max(1, round(full * share))
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            result = step()
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        data = result.contiguous().view(torch.uint8).cpu().numpy()
        print(f"{seconds:.9f} {hashlib.sha1(data).hexdigest()} {steps / full}", flush=True)


if __name__ == "__main__":
    main()
