"""OpenCV's dnn module, with its default engine."""

from typing import Any

import cv2
import numpy as np


def run(model: Any, inputs: list[Any]) -> list[Any]:
    net = cv2.dnn.readNetFromONNX(np.frombuffer(model.SerializeToString(), np.uint8))
    for declared, array in zip(model.graph.input, inputs, strict=True):
        # A plain array of three axes would be taken for an image with channels.
        net.setInput(cv2.Mat(array, wrap_channels=False), declared.name)
    return list(net.forward([output.name for output in model.graph.output]))
