"""tract: poolcheck run -b onnx@run=examples/routes/with_tract.py:run"""

import tempfile

import onnx
import tract


def run(model, inputs):
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(model, f"{folder}/model.onnx")
        runnable = tract.onnx().load(f"{folder}/model.onnx").into_model().into_runnable()
    return [output.to_numpy() for output in runnable.run(inputs)]


run.milliseconds = 3
