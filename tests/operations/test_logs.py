import json
import subprocess
import sys

PROGRAM = """
import io, logging, threading, warnings
import pypdf
from memsvc.logs import configure_logging

configure_logging("debug")
secret = "ZQ-" + "zebra"
try:
    pypdf.PdfReader(io.BytesIO(secret[3:].encode() + b" is no PDF"))
except pypdf.errors.PdfReadError:
    logging.getLogger("library").exception("could not read %s", secret)
own = logging.getLogger("library.with_a_handler")
own.addHandler(logging.StreamHandler(open(1, "w", closefd=False)))
own.error(f"bad input: {secret}")
warnings.warn(secret)
thread = threading.Thread(target=int, args=[secret])
thread.start()
thread.join()
"""


def test_no_library_can_put_text_in_the_log():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "zebra" not in done.stdout + done.stderr
    events = " ".join(json.loads(line)["event"] for line in done.stderr.splitlines())
    for source in ("pypdf", "library logged", "with_a_handler", "UserWarning", "thread failed"):
        assert source in events
