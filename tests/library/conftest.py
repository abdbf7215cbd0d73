import pytest
from library_harness import load
from serve.conftest import site, template  # noqa: F401


@pytest.fixture(scope="session")
def library(build_dir):
    return load(build_dir / "lib" / "libwarpguard.so")
