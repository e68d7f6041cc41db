"""Keeping the DICOM libraries quiet, as their warnings and logs may quote patients' details."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import pydicom

_lock = threading.Lock()
_restore = ExitStack()
_readers = 0


@contextmanager
def quiet_pydicom() -> Iterator[None]:
    """Turn off pydicom's validation, warnings and log until the last thread has left.

    These settings belong to the whole program, so they are then put back as they were.
    """
    global _readers
    with _lock:
        if _readers == 0:
            _restore.enter_context(pydicom.config.disable_value_validation())
            _restore.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", module=r"pydicom|highdicom|hilum\..*dicom")
            for logger in map(logging.getLogger, ("pydicom", "highdicom")):
                _restore.callback(logger.setLevel, logger.level)
                logger.setLevel(logging.CRITICAL)
        _readers += 1
    try:
        yield
    finally:
        with _lock:
            _readers -= 1
            if _readers == 0:
                _restore.close()
