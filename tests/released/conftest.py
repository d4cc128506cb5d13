import pytest
from example_inputs import ExampleInputs


@pytest.fixture(scope="session")
def example_inputs(tmp_path_factory, landscape):
    return ExampleInputs(tmp_path_factory.mktemp("inputs"), landscape)
