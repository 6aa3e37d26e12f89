"""Hindsight in its quickest set-up: ONNX embeddings, the low budget, and no reranker or graph walk."""

import re
from datetime import datetime

from tests.benchmarks.large_users import SESSION_MESSAGES, copy_rows, corpus
from tests.benchmarks.peers.system import EMBEDDER, ONNX_EMBEDDER, System, facts_in, indexes_rebuilt, with_speaker
from tests.harness import eventually

FILL = (
    """INSERT INTO documents (id, bank_id, original_text, content_hash)
       SELECT document, %(bank)s, text, encode(sha256(convert_to(text, 'UTF8')), 'hex')
       FROM (SELECT document, string_agg(text, E'\\n' ORDER BY place) AS text FROM made GROUP BY document) joined""",
    """INSERT INTO chunks (chunk_id, document_id, bank_id, chunk_index, chunk_text, content_hash)
       SELECT concat_ws('_', %(bank)s::text, document, place), document, %(bank)s, place, text,
              encode(sha256(convert_to(text, 'UTF8')), 'hex')
       FROM made""",
    """INSERT INTO memory_units (bank_id, document_id, chunk_id, fact_type, context, text, search_vector, embedding,
                                 event_date, mentioned_at)
       SELECT %(bank)s, document, concat_ws('_', %(bank)s::text, document, place), 'world', '', text,
              to_tsvector('english', text), embedding, at, at
       FROM made""",
)


class Hindsight(System):
    name = "Hindsight"
    # With openai 3, its client for a model fails at start-up.
    requirements = ("hindsight-api-slim[local-onnx]==1.2.0", "dateparser==1.4.2", "openai<3")

    def command(self, model_url):
        settings = {
            "HOST": "127.0.0.1",
            "PORT": str(self.port),
            "DATABASE_URL": self.database_url,
            "LOG_LEVEL": "warning",
            "LLM_TRACE_ENABLED": "false",  # It would log every embedding to a table.
            "LLM_PROVIDER": "none",
            "EMBEDDINGS_PROVIDER": "onnx",
            "EMBEDDINGS_ONNX_MODEL_ID": ONNX_EMBEDDER,
            "EMBEDDINGS_ONNX_TOKENIZER_NAME_OR_PATH": EMBEDDER,
            "EMBEDDINGS_ONNX_QUERY_PREFIX": "",
            "EMBEDDINGS_ONNX_PASSAGE_PREFIX": "",
            "RERANKER_PROVIDER": "rrf",
            "ENABLE_RERANKING": "false",
            "ENABLE_GRAPH_RETRIEVAL": "false",
            "DB_SESSION_SETUP_ON_ACQUIRE": "false",  # Its source calls this redundant without a pooler.
        }
        if model_url:
            settings |= {"LLM_PROVIDER": "openai", "LLM_BASE_URL": model_url, "LLM_API_KEY": "none"}
            settings |= {"LLM_MODEL": "gpt-4o-mini", "SKIP_LLM_VERIFICATION": "true", "WORKER_POLL_INTERVAL_MS": "50"}
        environment = {f"HINDSIGHT_API_{name}": value for name, value in settings.items()}
        # LiteLLM would fetch a price list when it is imported.
        return [self.venv / "bin/hindsight-api"], environment | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}

    def retain(self, user, items):
        self.call("POST", f"/v1/default/banks/{user}/memories", {"items": items})

    def add(self, user, messages, session):
        """Its answer names no ids, so each item carries one of ours."""
        items = [
            {"content": with_speaker(message), "timestamp": message["at"], "metadata": {"id": f"{session}-{place}"}}
            for place, message in enumerate(messages)
        ]
        self.retain(user, items)
        return [item["metadata"]["id"] for item in items]

    def search(self, user, query):
        """It limits an answer by tokens, not by count. This budget holds ten messages or a few more."""
        body = {"query": query, "types": ["world"], "budget": "low", "max_tokens": 800, "include": {"entities": None}}
        answer = self.call("POST", f"/v1/default/banks/{user}/memories/recall", body)
        return [found["metadata"].get("id") for found in answer["results"]]

    def fill(self, user, size, sentences):
        """The first message goes through `retain`. The others get the same rows, less the links of the graph walk."""
        messages, vectors = corpus(size, sentences)
        self.add(user, messages[:1], "first")
        with self.database() as database, database.transaction():
            database.execute(
                "CREATE TEMPORARY TABLE made (document int, place int, text text, at timestamptz, embedding vector)"
            )
            rows = (
                [
                    *divmod(number, SESSION_MESSAGES),
                    with_speaker(message),
                    datetime.fromisoformat(message["at"]),
                    vector,
                ]
                for number, (message, vector) in enumerate(zip(messages[1:], vectors[1:], strict=True))
            )
            copy_rows(database, "made", ["int4", "int4", "text", "timestamptz", "vector"], rows)
            with indexes_rebuilt(database, f"indexdef LIKE '%hnsw%{user}%'"):
                for statement in FILL:
                    database.execute(statement, {"bank": user})

    def converse(self, user, messages, session):
        transcript = "\n".join(f"{message['role']}: {message['content']}" for message in messages)
        self.retain(user, [{"content": transcript, "timestamp": messages[0]["at"]}])

    def script(self, call):
        """Extraction gets the facts. Consolidation makes an observation of each."""
        _, extracting, transcript = call.prompt.partition("\nContent:\n")
        if extracting:
            unknown = dict.fromkeys(("when", "where", "who", "why"), "N/A")
            return {"facts": [{"what": fact, "fact_type": "world", **unknown} for fact in facts_in(transcript)]}
        facts = re.findall(r"^\[(F\d+)\] (.*?)(?: \(\w+=.*)?$", call.prompt, re.M)
        return {"facts": [{"fact_id": name, "new": [text]} for name, text in facts]}

    def settle(self, user):
        busy = "SELECT 1 FROM async_operations WHERE bank_id = %s AND status IN ('pending', 'processing')"
        eventually(lambda: not self.watcher.execute(busy, [user]).fetchone(), timeout=300, interval=0.02)

    def count_memories(self, user):
        observations = "SELECT count(*) FROM memory_units WHERE bank_id = %s AND fact_type = 'observation'"
        return self.watcher.execute(observations, [user]).fetchone()[0]
