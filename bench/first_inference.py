"""Runs one batch through ResNet-50. Prints a digest of the result, and the seconds that the imports took."""

import hashlib
import time


def main() -> None:
    began = time.perf_counter()
    import torch
    import torchvision

    imports = time.perf_counter() - began
    torch.manual_seed(0)
    torch.backends.cudnn.deterministic = True
    with torch.device("cuda"), torch.no_grad():
        scores = torchvision.models.resnet50().eval()(torch.randn(8, 3, 224, 224))
    print(hashlib.sha256(scores.cpu().numpy()).hexdigest(), imports)


main()
