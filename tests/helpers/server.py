"""A web server on loopback, whose replies a test sets."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        """A route is a body, a (status, headers, body), or a function of this handler."""
        self.server.requests.append((self.path, self.headers))
        route = self.server.routes.get(self.path.partition("?")[0], self.server.otherwise)
        with suppress(ConnectionError):
            if callable(route):
                return route(self)
            status, headers, body = (200, {}, route) if isinstance(route, bytes) else route
            self.begin(status, {"Content-Length": len(body)} | headers)
            self.wfile.write(body * (self.command == "GET"))
        return None

    do_HEAD = do_GET

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def serving(tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.routes, server.requests, server.otherwise = {}, [], (404, {}, b"")
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()
