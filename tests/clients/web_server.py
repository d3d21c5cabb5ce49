"""Serves HTTP on two loopback ports and HTTPS on a third, until stdin closes.

It writes its CA certificate to ca.pem, prints the three ports, and then prints a line for each request.
"""

import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme


class Handler(BaseHTTPRequestHandler):
    """Echoes the request's body, or else sends a small CSV file. A path with `?to=URL` redirects to URL."""

    def do_GET(self):
        print(self.server.server_port, self.headers["Host"], self.path, flush=True)
        self.send_response(302 if "?to=" in self.path else 200)
        self.send_header("Location", self.path.partition("?to=")[2])
        self.end_headers()
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.wfile.write(body or b"a,b\n1,2\n")

    do_POST = do_GET


servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(3)]
authority = trustme.CA()
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
authority.issue_cert("localhost").configure_cert(context)
authority.cert_pem.write_to_path("ca.pem")
servers[2].socket = context.wrap_socket(servers[2].socket, server_side=True)
for server in servers:
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(*(server.server_port for server in servers), flush=True)
sys.stdin.read()
