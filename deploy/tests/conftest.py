"""Fixtures that several suites share."""

import pytest
from guest import sandbox_for_guest


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """The server for an agent on the systemd guest. The Kubernetes suite defines its own."""
    with sandbox_for_guest(tmp_path_factory.mktemp("sandbox")) as sandbox:
        yield sandbox
