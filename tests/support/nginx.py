"""A real nginx on loopback, with its defaults but for the directives that a test gives."""

from support.ports import free_port
from support.servers import Process, program


def nginx(folder, locations):
    port, config = free_port(), folder / "nginx.conf"
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path {folder / kind};" for kind in kinds)
    # As one process it ends with the test, and can write to the test's folder.
    config.write_text(
        f"daemon off; master_process off; pid {folder / 'nginx.pid'}; events {{}}\n"
        f"http {{ access_log off; {temporary} server {{ listen 127.0.0.1:{port}; {locations} }} }}"
    )
    command = [program("nginx", "/usr/sbin/nginx"), "-e", "stderr", "-p", folder, "-c", config]
    return Process(command, folder / "nginx.log", port)
