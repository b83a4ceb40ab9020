"""Exports a small torch network to net.pt2 and net.onnx, for `poolcheck model`."""

import torch
from torch import nn

network = nn.Sequential(
    nn.Conv2d(3, 8, 3, padding=1),
    nn.MaxPool2d(3, 2, 1),
    nn.Conv2d(8, 8, 1),
    nn.AvgPool2d(2, 2, ceil_mode=True),
    nn.AdaptiveAvgPool2d(2),
).eval()
example = (torch.zeros(1, 3, 16, 16),)

torch.export.save(torch.export.export(network, example), "net.pt2")
torch.onnx.export(
    network, example, "net.onnx", dynamic_shapes=[{2: "height"}], input_names=["x"], verbose=False
)
