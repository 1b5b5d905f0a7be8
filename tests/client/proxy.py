"""A real nginx in front of a server, with its default buffers."""

import contextlib
import os
import shutil
import socket
import subprocess

from harness import PATIENCE, wait_until

NGINX = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or "nginx"
CONFIGURATION = """
daemon off;
master_process off;
user root;  # Without a master process it stays who it is, but a name must exist.
pid nginx.pid;
events {{}}
http {{
    access_log off;
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    server {{
        listen unix:{folder}/nginx.sock http2;
        {settings}
        location / {{ grpc_pass grpc://{upstream}; }}
    }}
}}
"""


@contextlib.contextmanager
def nginx(folder, upstream, settings=""):
    """Gives the proxy's address. Its errors go to the file "log" in `folder`."""
    configuration = CONFIGURATION.format(folder=folder, upstream=upstream, settings=settings)
    (folder / "nginx.conf").write_text(configuration)
    (folder / "nginx.sock").unlink(missing_ok=True)
    process = subprocess.Popen([NGINX, "-p", folder, "-c", "nginx.conf", "-e", "log"])

    def listens():
        assert process.poll() is None, (folder / "log").read_text()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(folder / "nginx.sock")) == 0

    try:
        wait_until(listens, "nginx listens")
        yield f"unix:{folder}/nginx.sock"
    finally:
        process.kill()
        process.wait(PATIENCE)
