import subprocess
import sys
from pathlib import Path


def test_every_model_runs_on_a_mock_device_and_no_step_waits_for_it():
    inner = Path(__file__).with_name("on_mock_device.py")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", inner]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
