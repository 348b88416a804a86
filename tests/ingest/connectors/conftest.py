import pytest

from tests.studio import LabelStudioSimulator


@pytest.fixture
def studio():
    return LabelStudioSimulator()
