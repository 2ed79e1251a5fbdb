import pytest

from rig.scripted import MODEL


@pytest.fixture
def gateway(scripted):
    scripted.models = [{"id": MODEL, "owned_by": "someone"}]
    return scripted
