"""`poolcheck model` on what TensorFlow's converter makes of Keras models."""

from pathlib import Path

import numpy as np
import pytest
from onnx_models import model, pools

pytestmark = pytest.mark.tensorflow


@pytest.fixture(scope="module")
def keras():
    import keras

    return keras


def converted(network, path, calibration=()):
    import tensorflow as tf

    converter = tf.lite.TFLiteConverter.from_keras_model(network)
    if len(calibration):
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([x.astype("f4")] for x in calibration)
    Path(path).write_bytes(converter.convert())
    return path


def status(port, source):
    return model(port.parent, port, "--against", source, backends=["litert"]).status


def test_inputs_are_paired_although_the_converter_reorders_them(tmp_path, keras):
    from onnx_models import saved

    text = """(float[1,4,4,1] left, float[1,4,4,1] right) => (float[] y) {
        d = Sub(left, right)  t = Transpose<perm=[0,3,1,2]>(d)  r = Relu(t)
        y = AveragePool<kernel_shape=[2,2], strides=[2,2]>(r)
    }"""
    for step, due in (1, 0), (-1, 1):
        right, left = (keras.Input((4, 4, 1), batch_size=1, name=n) for n in ("right", "left"))
        tail = keras.Sequential([keras.layers.ReLU(), keras.layers.AveragePooling2D(2)][::step])
        network = keras.Model([right, left], tail(left - right))
        assert status(converted(network, tmp_path / "net.tflite"), saved(tmp_path, text)) == due


def test_an_int8_port_with_its_average_before_its_relu_is_changed(tmp_path, keras):
    layers = keras.layers

    def network(step):
        keras.utils.set_random_seed(0)
        pair = [layers.ReLU(), layers.AveragePooling2D(2)][::step]
        head = layers.Conv2D(16, 3, activation="relu"), layers.GlobalAveragePooling2D()
        first = keras.Input((49, 10, 1), batch_size=1), layers.Conv2D(16, 3)
        return keras.Sequential([*first, *pair, *head, layers.Dense(12, activation="softmax")])

    right, wrong = network(1), network(-1)
    wrong.set_weights(right.get_weights())
    source = converted(right, tmp_path / "source.tflite")
    calibration = np.random.default_rng(0).normal(size=(50, 1, 49, 10, 1))
    for each, due in (right, 0), (wrong, 1):
        assert status(converted(each, tmp_path / "net.tflite", calibration), source) == due


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MobileNet", "MobileNetV2", "ResNet50"])
def test_a_right_int8_port_of_a_real_architecture_passes(tmp_path, keras, name):
    keras.utils.set_random_seed(0)
    network = getattr(keras.applications, name)(weights=None, input_shape=(64, 64, 3))
    calibration = np.random.default_rng(0).uniform(-1, 1, (6, 1, 64, 64, 3))
    port = converted(network, tmp_path / "net.tflite", calibration)
    assert status(port, converted(network, tmp_path / "source.tflite")) == 0


def test_a_model_with_state_is_read_and_run(tmp_path):
    import tensorflow as tf

    total = tf.Variable(tf.zeros((1, 4, 4, 1)))

    @tf.function(input_signature=[tf.TensorSpec((1, 4, 4, 1))])
    def step(x):
        return tf.nn.max_pool2d(total.assign_add(x), 2, 2, "VALID")

    module = tf.Module()
    module.total = total
    converter = tf.lite.TFLiteConverter.from_concrete_functions(
        [step.get_concrete_function()], module
    )
    (path := tmp_path / "net.tflite").write_bytes(converter.convert())
    assert pools(path)[0].input_shape == (1, 4, 4, 1)
    assert status(path, path) == 0
