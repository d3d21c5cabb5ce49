"""Serves HTTP on two loopback ports and HTTPS on a third, prints the three, and then each request."""

import ssl
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        print(self.server.server_port, self.headers["Host"], self.path, flush=True)
        self.send_response(302 if "?to=" in self.path else 200)
        self.send_header("Location", self.path.partition("?to=")[2])
        self.end_headers()
        self.wfile.write(self.rfile.read(int(self.headers["Content-Length"] or 0)) or b"a,b\n1,2\n")

    do_POST = do_GET


servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(3)]
authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
authority.issue_cert("localhost").configure_cert(context)
authority.cert_pem.write_to_path("ca.pem")
servers[2].socket = context.wrap_socket(servers[2].socket, server_side=True)
for server in servers:
    threading.Thread(target=server.serve_forever, daemon=True).start()
print(*(server.server_port for server in servers), flush=True)
sys.stdin.read()
