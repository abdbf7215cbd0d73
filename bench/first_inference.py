"""Starts PyTorch, runs one batch through ResNet-50, and prints a digest of the result."""

import hashlib

import torch
import torchvision

torch.manual_seed(0)
torch.backends.cudnn.deterministic = True
with torch.device("cuda"), torch.no_grad():
    scores = torchvision.models.resnet50().eval()(torch.randn(8, 3, 224, 224))
print(hashlib.sha256(scores.cpu().numpy()).hexdigest())
