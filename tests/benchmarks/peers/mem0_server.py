"""The least HTTP that mem0 can have. It runs in the environment that holds mem0.

Each answer says how long the library call took, which is mem0's time in process.
"""

import sys
import time

import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from mem0 import Memory

port, database_url, provider, embedder, model_url = sys.argv[1:]
if provider == "fastembed":
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    TextEmbedding.add_custom_model(embedder, PoolingType.MEAN, True, ModelSource(hf=embedder), 384)
memory = Memory.from_config(
    {
        "vector_store": {
            "provider": "pgvector",
            "config": {"connection_string": database_url, "embedding_model_dims": 384},
        },
        "embedder": {"provider": provider, "config": {"model": embedder}},
        "llm": {"provider": "openai", "config": {"api_key": "none", "openai_base_url": model_url}},
    }
)
app = FastAPI()


@app.post("/{user}/{method}")
async def call(user: str, method: str, request: Request):
    """Runs on the event loop, as the one client gains nothing from a thread."""
    arguments = await request.json()
    # A table for each user is mem0's best case: in a shared one, other users' rows use up the index's candidates.
    memory.vector_store.collection_name = user
    methods = {"add": memory.add, "search": memory.search, "create": memory.vector_store.create_col}
    started = time.perf_counter()
    answer = methods[method](**arguments) or {}
    return JSONResponse({"seconds": time.perf_counter() - started, **answer})


uvicorn.run(app, host="127.0.0.1", port=int(port), log_level="warning")
