"""Time and peak memory of `memobase upkeep`.

Of every hundred memories, ten have expired, five are about to and matter, and one has lost its index entry. Each has a
version, a vector and a line in the change log, half of which are old.
"""

import re

from tests.benchmarks.measuring import print_table, run_command
from tests.harness import Server, scratch_folder

SMALL = {"memories": 2000}
FILL = [
    """INSERT INTO memobase_enduser (project_id, external_id, timezone, seq, pruned_seq, revision, removal_revision,
           created_at, updated_at)
       SELECT '__root__', 'user' || n, '', {memories}, 0, 1, 0, now(), now() FROM generate_series(1, {users}) n""",
    # Half of the memories are one user's, and the rest are spread over the others.
    """CREATE UNLOGGED TABLE planned AS SELECT n, gen_random_uuid() AS id,
           (SELECT min(id) FROM memobase_enduser)
               + greatest(n::bigint * 2 * {users} / ({memories} + 1) - {users}, 0) AS owner,
           'Memory ' || n || ' is about a long walk by the river with an old friend from school.' AS content
       FROM generate_series(1, {memories}) n""",
    """INSERT INTO profiles_memory (id, user_id, namespace, kind, type, state, content, version, importance, entities,
           meta, topic, sub_topic, key, client, private, visible_to, audience, said_at, valid_from, expires_at,
           expiry_is_firm, feedback, created_at, updated_at, scene_read, persona_read)
       SELECT id, owner, 'default', 'note', 'fact', 'current', content, 1,
           CASE WHEN n % 100 BETWEEN 10 AND 14 THEN 0.8 ELSE 0.5 END, '{{}}', '{{}}', '', '', '', '', false, '{{}}',
           '{{}}', now(), now(),
           now() + interval '1 day' * CASE WHEN n % 100 < 10 THEN -1 WHEN n % 100 < 15 THEN 1 ELSE 90 END,
           false, 0, now(), now(), 1, 1
       FROM planned""",
    """INSERT INTO profiles_memoryversion (memory_id, version, content, namespace, audience, author, reason, valid_from,
           created_at)
       SELECT id, 1, content, 'default', '{{}}', 'model', 'created', now(), now() FROM planned""",
    """INSERT INTO profiles_indexentry (user_id, revision, memory_id, start, "end", terms, traits, feedback, vector,
           embedder)
       SELECT owner, 1, id, 0, length(content), convert_to(content, 'utf8'), 0, 0,
           (SELECT array_fill(0.05, ARRAY[384])::halfvec), 'local:sentence-transformers/all-MiniLM-L6-v2'
       FROM planned WHERE n % 100 <> 99""",
    """INSERT INTO memobase_change (project_id, user_id, seq, action, layer, item_id, version, namespace, audience,
           previous_namespace, previous_audience, at)
       SELECT '__root__', owner, n, 'create', 'memory', id, 1, 'default', '{{}}', '', '{{}}',
           now() - interval '40 days' * (percent_rank() OVER (PARTITION BY owner ORDER BY n) < 0.5)::int
       FROM planned""",
    "DROP TABLE planned",
]


def measure(server, label, *arguments):
    ran = run_command(server, "upkeep", *arguments)
    counts = [line.split(maxsplit=1) for line in ran.output.splitlines() if re.match(r" *[1-9][\d,]* ", line)]
    return [label, ran.seconds, ran.peak_megabytes, "; ".join(f"{name}: {count}" for count, name in counts) or "none"]


def add_arguments(parser):
    parser.add_argument("--memories", type=int, default=50_000)


def run(options):
    users = max(options.memories // 1000, 1)
    with scratch_folder() as folder, Server(folder, "--only", "web") as server:
        for statement in FILL:
            # The rows are consistent, and checking each key would take longer than what is measured.
            server.sql("SET session_replication_role = replica;" + statement.format(users=users, **vars(options)))
        server.sql("VACUUM ANALYZE")
        print(f"{options.memories:,} memories of {users:,} users. The peak is the command's, without PostgreSQL.\n")
        runs = [measure(server, "Dry run", "--dry-run"), measure(server, "Upkeep"), measure(server, "Again")]
        print_table(["Run", "Seconds", "Peak MB", "Rows"], runs, digits=1)
