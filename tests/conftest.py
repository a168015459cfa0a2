import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

import pytest  # noqa: E402
import tensorflow as tf  # noqa: E402

from autoconvert.optimiser import plan  # noqa: E402

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)


@pytest.fixture(autouse=True)
def optimiser_must_not_fail(monkeypatch):
    """Users get the plain graph's answer, which would hide the fault from a test."""
    monkeypatch.setattr(plan.Plan, "note_failure", lambda self, failure: pytest.fail(failure))


@pytest.fixture
def compile_at_once(monkeypatch):
    """What `AUTOCONVERT_COMPILE=always` does."""
    monkeypatch.setattr(plan, "HOT", 0.0)
