import shutil

import pytest

from tests.api.serving import configure, fill, serving
from tests.product import Product


@pytest.fixture(scope="session")
def filled(tmp_path_factory):
    product = Product(tmp_path_factory.mktemp("filled"))
    configure(product)
    fill(product)
    return product


def _copy(filled, product):
    shutil.copytree(filled.folder / "data", product.folder / "data")
    configure(product)
    return product


@pytest.fixture(scope="module")
def shared(filled, tmp_path_factory):
    """For tests that change nothing."""
    with serving(_copy(filled, Product(tmp_path_factory.mktemp("shared")))) as served:
        yield served


@pytest.fixture
def own(filled, product):
    """For a test that changes the store, the settings or the clock."""
    with serving(_copy(filled, product)) as served:
        yield served
