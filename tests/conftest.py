import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from scantid._kernels import isa as instruction_sets

settings.register_profile(
    "scantid",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("scantid")


@pytest.fixture
def rng():
    return np.random.default_rng(2024)


@pytest.fixture(params=instruction_sets.supported())
def isa(request):
    """Run the test on each instruction set that the processor has."""
    before = instruction_sets.active()
    instruction_sets.cap(request.param)
    yield request.param
    instruction_sets.cap(before)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
