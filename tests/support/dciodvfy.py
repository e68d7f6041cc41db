"""David Clunie's validator, which checks a DICOM file against the standard."""

import subprocess

from tests.support.programs import program


def list_errors(path) -> list[str]:
    """Return the errors that dciodvfy finds in a file. Its warnings are left out."""
    command = [program("dciodvfy"), path]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=120)
    lines = (done.stdout + done.stderr).splitlines()
    errors = [line for line in lines if line.startswith(("Error", "Abort"))]
    if done.returncode and not errors:
        return [f"dciodvfy ended with status {done.returncode}: {lines[-3:]}"]
    return errors
