"""A server on loopback that speaks the chat completions protocol, and remembers its requests."""

import json
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish_reason="stop", **message):
    choice = {"index": 0, "finish_reason": finish_reason}
    choice["message"] = {"role": "assistant", "content": content, **message}
    return 200, {"id": "1", "object": "chat.completion", "created": 0, "choices": [choice]}, {}


def error(status, message="no", headers=None, **fields):
    headers = {"retry-after-ms": "1", **(headers or {})}
    return status, {"error": {"message": message, "type": "error", **fields}}, headers


class ChatServer(ThreadingHTTPServer):
    """`answer` takes a prompt, and gives a text, or else a status, a body and headers."""

    def __init__(self, answer=str):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.headers = answer, [], []
        # A port may be used again, and replies are cached by address.
        self.address = f"http://127.0.0.1:{self.server_port}/{uuid.uuid4().hex}/v1"

    @property
    def prompts(self):
        return [request["messages"][-1]["content"] for request in self.requests]

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.headers.append(self.headers)
        found = self.server.answer(request["messages"][-1]["content"])
        if not self.path.endswith("/v1/chat/completions"):
            found = error(404)
        status, body, headers = completion(found) if isinstance(found, str) else found
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(data), **headers}
        with suppress(ConnectionError):  # the client has stopped waiting
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *_):
        pass
