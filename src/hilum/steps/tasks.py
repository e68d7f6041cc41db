"""Finding a task's code by name, since an image holds only the libraries of its own steps."""

import pkgutil
from collections.abc import Callable
from typing import Any


def task_function(task: str, module: str, name: str) -> Callable[..., Any]:
    function: Callable[..., Any] = pkgutil.resolve_name(f"hilum.steps.{task}.{module}:{name}")
    return function
