import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

collect_ignore = ["mock_device.py", "on_mock_device.py"]  # Importing them changes torch for good.

settings.register_profile("quick", max_examples=30, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data_folder():
    if "PGMZOO_DATA" not in os.environ:
        pytest.skip("PGMZOO_DATA is not set")
    return Path(os.environ["PGMZOO_DATA"])


@pytest.fixture(params=["compiled", "torch", "cuda"])
def on_path(request):
    """Moves a model to one of the paths: float64 takes the torch one on a CPU."""
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no GPU")
    target = {"compiled": torch.float32, "torch": torch.float64, "cuda": "cuda"}[request.param]
    return lambda model: model.to(target)


@pytest.fixture
def threads():
    """Sets the number of threads for one test."""
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
