"""Serves HTTP on two loopback ports and HTTPS on a third, until stdin closes.

It writes its CA certificate to ca.pem, prints the three ports, and then prints a line for each request.
"""

import base64
import gzip
import json
import socket
import ssl
import sys
import threading
import urllib.parse
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme


class Handler(BaseHTTPRequestHandler):
    """Echoes the request's body, or else sends a small CSV file. It also acts as a proxy that wants a password.

    A path with `?to=URL` redirects to URL. `/headers` sends the request's headers, and `/echo` its Authorization.
    """

    def do_GET(self):
        self.log(self.headers["Host"], self.path)
        if self.path == "/headers":
            return self.send_headers_back()
        if self.path.startswith("/echo"):
            return self.echo_authorization()
        self.send_response(302 if "?to=" in self.path else 200)
        self.send_header("Location", self.path.partition("?to=")[2])
        self.end_headers()
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        return self.wfile.write(body or b"a,b\n1,2\n")

    do_POST = do_GET

    def do_CONNECT(self):
        self.log("CONNECT", self.path)
        self.send_response(200 if self.headers["Proxy-Authorization"] else 407)
        self.end_headers()
        if self.headers["Proxy-Authorization"]:
            with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as host:
                threading.Thread(target=copy, args=(self.connection, host), daemon=True).start()
                copy(host, self.connection)

    def log(self, *words):
        for header, word in ("Proxy-Authorization", "as"), ("Authorization", "with"):
            if value := self.headers[header]:
                words += (word, base64.b64decode(value[6:]).decode() if value.startswith("Basic ") else value)
        print(self.server.server_port, *words, flush=True)

    def send_headers_back(self):
        while self.headers["Transfer-Encoding"] and self.rfile.readline() != b"0\r\n":
            pass
        self.send_response(200)
        for name, value in {"Connection": "X-Hop", "X-Hop": "1", "Keep-Alive": "5", "X-Kept": "1"}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(json.dumps([name.lower() for name in self.headers]).encode())

    def echo_authorization(self):
        """`/echo/gzip` and `/echo/deflate` compress the answer, whatever the request accepts."""
        value, coding = self.headers["Authorization"], self.path.partition("/echo/")[2]
        spellings = [value, json.dumps(value), urllib.parse.quote(value), base64.b64encode(value.encode()).decode()]
        body = " ".join(spellings).encode()
        body = {"": bytes, "gzip": gzip.compress, "deflate": zlib.compress}[coding](body)
        self.send_response(200, value)
        for name, text in {"X-Echo": value, "Content-Length": len(body), "Content-Encoding": coding}.items():
            self.send_header(name, text)
        self.end_headers()
        for byte in body:
            self.wfile.write(bytes([byte]))


def copy(source, destination):
    while data := source.recv(1 << 16):
        destination.sendall(data)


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
