"""Messages written by fastavro, and a local server in the Schema Registry's place."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import fastavro

from fairgauge.read.formats.registry import RegistryDecoder


def record(name, **fields):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "namespace": "hr", "fields": listed}


def avro(schema, value):
    fastavro.schemaless_writer(out := io.BytesIO(), schema, value)
    return out.getvalue()


def framed(payload, number=1):
    return b"\0" + number.to_bytes(4) + payload


class Registry:
    """Serves the page that is listed with the query, or else the one listed without."""

    def __init__(self):
        self.pages, self.asked, self.status = {}, [], None
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                registry.asked.append(self.headers["authorization"])
                page = registry.pages.get(
                    self.path, registry.pages.get(self.path.partition("?")[0])
                )
                missing = {"error_code": 40403 if self.path.startswith("/schemas/ids") else 404}
                body = json.dumps(page or missing).encode()
                self.send_response(registry.status or (200 if page else 404))
                self.send_header("content-length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://me:s3cret%40@127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.pages["/schemas/types"] = ["AVRO"]
        self.decoder = RegistryDecoder(self.url)

    def add(self, path, schema, **keys):
        self.pages[path] = {"schema": json.dumps(schema), **keys}

    def kill(self):
        self.decoder.close()
        self._server.shutdown()
        self._server.server_close()
