"""Have a real model distil a short chat, and print each layer and the context that comes back.

    python -m tests.benchmarks real_model --gguf MODEL.gguf     # starts llama.cpp's `llama-server` from PATH
    python -m tests.benchmarks real_model --base-url URL --model NAME

A small model shows that the plumbing and the guards work. It says nothing about quality.
"""

import os
import subprocess
import time
from contextlib import contextmanager, nullcontext, suppress

import httpx2

from tests.harness import Server, eventually, free_port, scratch_folder

CHAT = [
    ("user", "Hi, I'm Ada. I work as a nurse in Lisbon."),
    ("assistant", "Nice to meet you, Ada! What can I do for you?"),
    ("user", "I am allergic to peanuts, and I want a dinner recipe."),
    ("assistant", "How about a lentil stew?"),
    ("user", "Good idea. I'm training for the Porto marathon, so I run every morning."),
    ("user", "My coach for the Porto marathon is Rui."),
    ("user", "I bought new running shoes for the Porto marathon."),
]
PATIENCE_SECONDS = 1200


@contextmanager
def llama_server(gguf):
    """Yields the base URL."""
    port = free_port()
    command = ["llama-server", "-m", gguf, "--port", str(port), "-c", "4096", "-n", "1500", "-np", "1", "--offline"]

    def is_ready():
        assert process.poll() is None, "llama-server stopped"
        with suppress(httpx2.TransportError):
            return httpx2.get(f"http://127.0.0.1:{port}/health").is_success
        return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(is_ready, timeout=120, interval=0.5)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.terminate()


def add_arguments(parser):
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--gguf", help="a model file for llama-server")
    source.add_argument("--base-url", help="any OpenAI-compatible endpoint; its key is read from LLM_API_KEY")
    parser.add_argument("--model", default="local")


@contextmanager
def model_settings(options):
    """The server settings for the model that `add_arguments` named."""
    with llama_server(options.gguf) if options.gguf else nullcontext(options.base_url) as url:
        key = os.environ.get("LLM_API_KEY", "none")
        yield {"llm_base_url": url, "llm_api_key": key, "best_llm_model": options.model}


def is_settled(user):
    return not any(layer["backlog"] for layer in user.status()["layers"].values())


def run(options):
    with (
        model_settings(options) as settings,
        scratch_folder() as folder,
        Server(folder, **settings) as server,
    ):
        ada, started = server.user("ada"), time.monotonic()
        ada.say(*({"role": role, "content": content} for role, content in CHAT), session="first")
        ada.flush(wait=False)
        eventually(lambda: is_settled(ada), timeout=PATIENCE_SECONDS, interval=2)

        print(f"Settled in {time.monotonic() - started:.0f} s: {ada.status()}")
        for event in ada.all("events"):
            print(f"\nEvent ({event['refused']} operations refused): {event['summary']}")
        for layer in ("messages", "memories", "scenes", "persona"):
            print(f"\n{layer.title()}:", *ada.contents(layer), sep="\n- ")
        context = ada.context("What should I know about Ada's health and sport?")
        print(f"\nContext:\n{context}")
        if not any(memory["content"] in context for memory in ada.all("memories") if memory["kind"] != "summary"):
            raise SystemExit(
                f"No distilled memory came back. Replies: {server.sql('SELECT reply FROM profiles_userevent')}"
            )
