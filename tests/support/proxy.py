"""A reverse proxy in front of a test's own Prefect server."""

import select
import socket
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx


@contextmanager
def refusing(server, path, status):
    """Yield an API address that answers `path` with `status`, and passes everything else on."""

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.path.startswith(path):
                return self.send_error(status)
            if "Upgrade" in self.headers:
                return self.tunnel()
            headers = {k: v for k, v in self.headers.items() if k.lower() != "host"}
            answer = client.request(self.command, server + self.path, content=body, headers=headers)
            self.send_response(answer.status_code)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", len(answer.content))
            self.end_headers()
            return self.wfile.write(answer.content)

        do_GET = do_POST = do_PATCH = do_PUT = do_DELETE = relay

        def tunnel(self):
            """Events travel over a WebSocket."""
            target = httpx.URL(server)
            with socket.create_connection((target.host, target.port)) as far:
                lines = [self.requestline, *(f"{k}: {v}" for k, v in self.headers.items()), "", ""]
                far.sendall("\r\n".join(lines).encode())
                other = {far: self.connection, self.connection: far}
                while data := (ready := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                    other[ready].sendall(data)

        def log_message(self, *_):
            pass

    with (
        httpx.Client(timeout=60) as client,
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy,
    ):
        proxy.block_on_close = False
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}/api"
        proxy.shutdown()
