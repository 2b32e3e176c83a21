"""A stand-in for OpenAI's files and vector stores, beside a scripted model."""

import contextlib
import secrets
import socket
import threading
import time

import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse

from agency_swarm.testing import Script

PAGE = 2


class FileService:
    def __init__(self):
        self.script = Script({"*": lambda request: "ok"})
        self.files = {}
        self.stores = {}
        self.calls = []
        self.app = app = FastAPI()

        @app.middleware("http")
        async def log(request, proceed):
            self.calls.append(f"{request.method} {request.url.path}")
            return await proceed(request)

        @app.exception_handler(HTTPException)
        async def refuse(request, error):
            return JSONResponse({"error": {"message": error.detail}}, error.status_code)

        app.post("/v1/responses")(self.respond)
        app.post("/v1/files")(self.upload)
        app.get("/v1/files/{id}")(self.file)
        app.delete("/v1/files/{id}")(self.delete_file)
        app.post("/v1/vector_stores")(self.create_store)
        app.get("/v1/vector_stores/{store}")(self.store)
        app.get("/v1/vector_stores/{store}/files")(self.entries)
        app.post("/v1/vector_stores/{store}/files")(self.add_entry)
        app.get("/v1/vector_stores/{store}/files/{id}")(self.entry)
        app.delete("/v1/vector_stores/{store}/files/{id}")(self.delete_entry)

    @contextlib.contextmanager
    def serving(self):
        server = uvicorn.Server(uvicorn.Config(self.app, log_level="error", ws="none"))
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            thread = threading.Thread(target=server.run, args=([listener],))
            thread.start()
            try:
                yield self
            finally:
                server.should_exit = True
                thread.join()

    def add_file(self, name, content=b"x"):
        id = f"file-{secrets.token_hex(10)}"
        fields = {"id": id, "filename": name, "bytes": len(content), "text": content.decode()}
        self.files[id] = fields | {"created_at": int(time.time())}
        return id

    def searchable(self):
        """The text of each file in the only store."""
        (store,) = self.stores.values()
        return sorted(self.files[id]["text"] for id in store)

    async def respond(self, request: Request):
        answer = self.script.answer("/v1/responses", await request.body(), request.headers)
        return Response(b"".join(answer.chunks), answer.status, answer.headers)

    async def upload(self, request: Request):
        async with request.form() as form:
            assert form["purpose"] == "assistants"
            if not (content := await form["file"].read()):
                raise HTTPException(400, "File is empty.")
            return self.files[self.add_file(form["file"].filename, content)]

    async def file(self, id):
        return found(self.files, id)

    async def delete_file(self, id):
        found(self.files, id)
        return self.files.pop(id)

    async def create_store(self):
        id = f"vs_{secrets.token_hex(16)}"
        self.stores[id] = {}
        return {"id": id}

    async def store(self, store):
        found(self.stores, store)
        return {"id": store, "status": "completed"}

    async def entries(self, store, after=None):
        entries = found(self.stores, store)
        rest = list(entries.values())[list(entries).index(after) + 1 if after else 0 :]
        return {"data": rest[:PAGE], "has_more": len(rest) > PAGE}

    async def add_entry(self, store, body: dict):
        id = body["file_id"]
        entry = {"id": id, "status": "in_progress", "attributes": body.get("attributes")}
        found(self.stores, store)[id] = entry
        return entry

    async def entry(self, store, id):
        entry = found(found(self.stores, store), id)
        if self.files[id]["text"] == "corrupt":
            entry |= {"status": "failed", "last_error": {"message": "It could not be parsed."}}
        else:
            entry["status"] = "completed"
        return entry

    async def delete_entry(self, store, id):
        return found(self.stores, store).pop(id)


def found(table, id):
    if id not in table:
        raise HTTPException(404, f"No such object: {id}")
    return table[id]
