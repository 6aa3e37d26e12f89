"""Time and peak memory of `memobase import-memobase`, then of exporting and deleting its largest user."""

from memobase.database import embedded
from tests.benchmarks.measuring import print_table, run_command
from tests.harness import Server, scratch_folder
from tests.memobase_database import memobase_database

SMALL = {"rows": 1000}
USERS = 200
LARGEST = "00000000-0000-4000-8000-000000000000"
DELETE = f"""
from buffer.forgetting import forget_user
from memobase.access import Access
from memobase.models import EndUser
user = EndUser.objects.get(external_id="{LARGEST}")
forget_user(Access(user.project), user)
"""
FORGET_MESSAGES = f"""
from buffer.forgetting import forget_message
from memobase.access import Access
from memobase.models import EndUser
user = EndUser.objects.get(external_id="{LARGEST}")
for message in user.messages.filter(role="user").order_by("seq")[:10]:
    forget_message(Access(user.project), user, message.pk)
"""
# A quarter of the rows are one user's, and the others' are spread evenly.
OWNER = f"""('00000000-0000-4000-8000-' || lpad((CASE WHEN n %% 4 = 0 THEN 0 ELSE n / 4 %% {USERS} END)::text, 12, '0')
    )::uuid, '__root__'"""
WORDS = "'The user took the ferry to island ' || n %% 977 || ' and bought ' || md5(n::text) || ' for the garden.'"
FILLS = [
    (0.2, f"""INSERT INTO user_profiles (user_id, project_id, content, attributes) SELECT {OWNER}, {WORDS},
        jsonb_build_object('topic', 'topic' || n %% 8, 'sub_topic', 'slot' || n) FROM generate_series(1, %s) n"""),
    (0.15, f"""INSERT INTO user_events (user_id, project_id, event_data) SELECT {OWNER},
        jsonb_build_object('event_tip', repeat('- ' || {WORDS} || E'\\n', 3)) FROM generate_series(1, %s) n"""),
    (0.45, f"""INSERT INTO user_event_gists (user_id, project_id, event_id, gist_data)
        SELECT user_id, project_id, id, jsonb_build_object('content', '- ' || {WORDS})
        FROM (SELECT *, row_number() OVER () AS n FROM user_events, generate_series(1, 3)) e LIMIT %s"""),
    (0.2, f"""INSERT INTO general_blobs (user_id, project_id, blob_type, blob_data) SELECT {OWNER}, 'chat',
        jsonb_build_object('messages', jsonb_build_array(jsonb_build_object('role', 'user', 'content', {WORDS}),
        jsonb_build_object('role', 'assistant', 'content', 'How was the crossing?'))) FROM generate_series(1, %s) n"""),
]  # fmt: skip


def fill(old, rows):
    old.add("projects", project_id="__root__", project_secret="placeholder")
    for number in range(USERS):
        old.add("users", id=f"{LARGEST[:24]}{number:012}", project_id="__root__")
    for share, statement in FILLS:
        old.connection.execute(statement, [round(rows * share)])
    old.connection.execute(
        """INSERT INTO buffer_zones (user_id, project_id, blob_id, blob_type, status)
           SELECT user_id, project_id, id, 'chat', 'done' FROM general_blobs"""
    )


def add_arguments(parser):
    parser.add_argument("--rows", type=int, default=20_000)


def run(options):
    with scratch_folder() as folder, embedded.running(folder / "data") as url, memobase_database(url) as old:
        server = Server(folder)
        server.command("migrate")
        fill(old, options.rows)
        commands = {
            "starting a command": ["shell", "-c", "pass"],
            f"import-memobase, {options.rows:,} rows of {USERS} users": ["import-memobase", old.url],
            "the same again": ["import-memobase", old.url],
            f"export, one user of {options.rows // 4:,} rows": ["export", "user.jsonl", "--user", LARGEST],
            "deleting their 10 oldest messages, one by one": ["shell", "-c", FORGET_MESSAGES],
            "deleting that user": ["shell", "-c", DELETE],
            "import of that file": ["import", "user.jsonl"],
        }
        rows = ([label, *run_command(server, *arguments)[:3]] for label, arguments in commands.items())
        print_table(["Command", "Seconds", "Its CPU seconds", "Peak MB"], rows, digits=1)
