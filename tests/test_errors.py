import subprocess
import sys


def test_a_notebook_shows_the_message_without_a_traceback(tmp_path):
    cell = "import misstep; misstep.open('nowhere')"
    command = [sys.executable, "-m", "IPython", "--no-banner", f"--ipython-dir={tmp_path}", "-c", cell]
    shown = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False).stdout
    assert shown.splitlines() == [
        f"StoreError: {tmp_path / 'nowhere'} is not a Misstep store. Load some traces into it first."
    ]
