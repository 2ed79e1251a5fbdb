import pytest


@pytest.fixture(params=["gpt-oss", "hybrid"])
def server(request, gpt_oss, hybrid):
    """Each of the paper's two models, served as the README says."""
    return {"gpt-oss": gpt_oss, "hybrid": hybrid}[request.param]
