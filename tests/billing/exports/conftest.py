import pytest
import typst


@pytest.fixture(scope="session")
def noto_fonts():
    if not {"Noto Sans", "Noto Sans CJK JP"} <= set(typst.Fonts().families()):
        pytest.skip("the Noto fonts are not installed; `make servers` installs them on Debian")
