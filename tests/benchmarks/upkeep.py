"""Time and peak memory of `memobase upkeep`.

Of every hundred memories, ten have expired, five are about to and matter, and one has lost its index entry. Each has a
version, a vector and a line in the change log, half of which are old.
"""

import re

from memobase.database import embedded
from tests.benchmarks.large_users import multiply
from tests.benchmarks.measuring import print_table, run_command
from tests.harness import Server, scratch_folder

SMALL = {"memories": 2000}
DAYS_LEFT = "CASE WHEN n % 100 < 10 THEN -1 WHEN n % 100 < 15 THEN 1 ELSE 90 END"


def fill(server, count, users):
    """Copies of the one memory that is there. Half are one user's, and the rest are spread over the others."""
    owner, memory = f"1000 + greatest(n::bigint * 2 * {users} / {count} - {users}, 0)", "md5(n::text)::uuid"
    multiply(server, "memobase_enduser", users, id="1000 + n", external_id="'user' || n", seq=count)
    fate = {"expires_at": f"now() + interval '1 day' * {DAYS_LEFT}", "expiry_is_firm": "false"}
    fate["importance"] = "CASE WHEN n % 100 BETWEEN 10 AND 14 THEN 0.8 ELSE 0.5 END"
    multiply(server, "profiles_memory", count, id=memory, user_id=owner, scene_read=1, persona_read=1, **fate)
    multiply(server, "profiles_memoryversion", count, memory_id=memory)
    indexed = f"profiles_indexentry t, generate_series(0, {count - 1}) n WHERE n % 100 <> 99"
    multiply(server, "profiles_indexentry", indexed, user_id=owner, memory_id=memory)
    age = f"interval '40 days' * (percent_rank() OVER (PARTITION BY {owner} ORDER BY n) < 0.5)::int"
    multiply(server, "memobase_change", count, user_id=owner, seq="n + 1", item_id=memory, at=f"now() - {age}")
    server.sql("VACUUM ANALYZE")


def measure(server, label, *arguments):
    ran = run_command(server, "upkeep", *arguments)
    counts = [line.split(maxsplit=1) for line in ran.output.splitlines() if re.match(r" *[1-9][\d,]* ", line)]
    return [label, ran.seconds, ran.peak_megabytes, "; ".join(f"{name}: {count}" for count, name in counts) or "none"]


def add_arguments(parser):
    parser.add_argument("--memories", type=int, default=50_000)


def run(options):
    users = max(options.memories // 1000, 1)
    with scratch_folder() as folder, embedded.running(folder / "data"):
        with Server(folder) as server:
            (ada := server.user()).remember("I took a long walk by the river with an old friend from school.")
            ada.wait_until_embedded()
        fill(server, options.memories, users)
        print(f"{options.memories:,} memories of {users:,} users. The peak is the command's, without PostgreSQL.\n")
        runs = [measure(server, "Dry run", "--dry-run"), measure(server, "Upkeep"), measure(server, "Again")]
        print_table(["Run", "Seconds", "Peak MB", "Rows"], runs, digits=1)
