import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    """A folder that holds every assignment whose source is present, built."""
    from tools.build_assignments import build_all

    folder = tmp_path_factory.mktemp("assignments")
    build_all(folder)
    return folder
