import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

import pytest  # noqa: E402
import tensorflow as tf  # noqa: E402

from autoconvert.optimiser import plan  # noqa: E402

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture
def compile_at_once(monkeypatch):
    """What `AUTOCONVERT_COMPILE=always` does."""
    monkeypatch.setattr(plan, "HOT", 0.0)
