import pytest

import shoal.v1 as tf
from support import estimators


@pytest.fixture(autouse=True)
def no_tf_config(monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)


@pytest.fixture
def kit(tmp_path):
    return estimators.kit(tf, tmp_path)
