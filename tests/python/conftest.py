import kjt
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "kjt",
    max_examples=60,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("kjt")


@pytest.fixture
def rows():
    """Every sum of these rows is different."""
    return np.array([[1, -8], [2, -16], [4, -1], [8, -32], [16, -2], [32, -4]], np.float32)


@pytest.fixture
def batch():
    """Five samples. u's bags are [1, 4] and [5]; i's are [0], [] and [2, 3]."""
    return kjt.KeyedJaggedTensor(
        keys=["u", "i"],
        values=[1, 4, 5, 0, 2, 3],
        lengths=[2, 1, 1, 0, 2],
        stride_per_key_per_rank=[[2], [3]],
        inverse_indices=(["u", "i"], [[1, 0, 0, 1, 0], [2, 2, 0, 1, 0]]),
    )


@pytest.fixture
def ebc(rows):
    return kjt.EmbeddingBagCollection(
        [kjt.EmbeddingBagConfig(6, 2, "t", feature_names=["u", "i"])], weights={"t": rows}
    )


@pytest.fixture
def ec(rows):
    return kjt.EmbeddingCollection([kjt.EmbeddingConfig(6, 2, "u")], weights={"u": rows})


@pytest.fixture(scope="session")
def _needs_rank():
    if not hasattr(kjt._native, "ranker_create"):
        pytest.skip("the build has no libkjt-rank")
