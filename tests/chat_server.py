"""A scripted OpenAI-compatible server on the loopback address."""

import json
import math
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(text, probabilities=None, finish_reason="stop"):
    """A reply of one token, in whose place the server reports ``probabilities``."""
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}
    if probabilities:
        likeliest = [{"token": token, "logprob": math.log(p)} for token, p in probabilities.items()]
        choice["logprobs"] = {"content": [{"token": text, "logprob": 0, "top_logprobs": likeliest}]}
    return 200, {"choices": [choice]}, {}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        request |= {"path": self.path, "authorization": self.headers["Authorization"], "prompt": prompt}
        self.server.requests.append(request)
        reply = self.server.respond(prompt, request)
        status, body, headers = completion(reply) if isinstance(reply, str) else reply
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        with suppress(ConnectionError):  # the client has timed out
            self.send_response(status)
            for name, value in {
                "Content-Type": "application/json",
                "Content-Length": len(data),
                **headers,
            }.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serving(respond):
    """``respond(prompt, request)`` gives a text, or (status, body, headers)."""
    with Server(("127.0.0.1", 0), Handler) as server:
        server.respond, server.requests = respond, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
