import pytest
from harness import ON_GPU, Machine


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def pytest_collection_modifyitems(config, items):
    other = "fake_only" if ON_GPU else "gpu_only"
    config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker(other)])
    items[:] = [item for item in items if not item.get_closest_marker(other)]
