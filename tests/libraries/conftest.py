import pytest

LIBRARIES = {"openvino", "tensorflow", "litert", "jax", "mnn", "triton"}
LIBRARIES |= {"tvm", "iree", "executorch", "opencv", "tract", "onnxoptimizer"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if any(mark.name in LIBRARIES for mark in item.iter_markers()):
            item.add_marker("library")
