"""Undoes the imports of --code files after each test."""

import pytest

from xplain_cli.io.models.code_scope import isolate_user_code


@pytest.fixture(autouse=True)
def _isolate_user_code():
    with isolate_user_code():
        yield
