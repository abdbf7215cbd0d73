import pytest
from library_harness import load


@pytest.fixture(scope="session")
def library(build_dir):
    return load(build_dir / "lib" / "libwarpguard.so")
