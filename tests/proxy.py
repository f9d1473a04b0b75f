"""A real nginx on loopback."""

import shutil
import socket
import subprocess
from contextlib import contextmanager

from servers import eventually, free_port, skip_or_fail


@contextmanager
def nginx(folder, site):
    """Serves `site` on a free port in place of 8000. All that it logs goes to `nginx.log`."""
    if not (program := shutil.which("nginx") or shutil.which("nginx", path="/usr/sbin")):
        skip_or_fail("install nginx to test behind a proxy")
    port, config = free_port(), folder / "nginx.conf"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config.write_text(
        f"daemon off; master_process off; pid {folder}/pid; error_log stderr info; events {{}}\n"
        "http { access_log /dev/stderr;\n"
        + "".join(f"{kind}_temp_path {folder}/{kind};\n" for kind in kinds)
        + site.replace("listen 8000", f"listen 127.0.0.1:{port}")
        + "}"
    )

    def is_listening():
        assert process.poll() is None, (folder / "nginx.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with (folder / "nginx.log").open("ab") as log:
        process = subprocess.Popen([program, "-e", "stderr", "-c", config], stderr=log)
    try:
        eventually(is_listening)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.terminate()
        process.wait()
