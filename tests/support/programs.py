"""The programs that tests start."""

import os
import shutil

import pytest


def program(name):
    """In CI a missing program is a broken set-up, not a reason to skip."""
    if not (path := shutil.which(name)):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
    return path
