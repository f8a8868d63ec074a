"""A local OpenAI-compatible server that gives set replies."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def scripted_model(reply_to):
    """Answer each prompt with `reply_to(prompt)`. Yields the variables that select this model."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            message = {"role": "assistant", "content": reply_to(request["messages"][-1]["content"])}
            usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
            choice = {"index": 0, "finish_reason": "stop"}
            if request.get("stream"):
                chunk = json.dumps({"choices": [{**choice, "delta": message}], "usage": usage})
                kind, body = "text/event-stream", f"data: {chunk}\n\ndata: [DONE]\n\n"
            else:
                kind = "application/json"
                body = json.dumps({"choices": [{**choice, "message": message}], "usage": usage})
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield {
                "POTLUCK_PROVIDER": "compatible",
                "POTLUCK_MODEL": "scripted",
                "POTLUCK_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1",
            }
        finally:
            server.shutdown()
