"""A database laid out as the original Memobase server's."""

import secrets
import uuid
from contextlib import contextmanager

import psycopg
from psycopg.conninfo import make_conninfo
from psycopg.types.json import Jsonb

STAMPS = "id uuid NOT NULL DEFAULT gen_random_uuid(), created_at timestamptz DEFAULT now(), updated_at timestamptz DEFAULT now()"  # noqa: E501
OWNED = f"""{STAMPS}, user_id uuid NOT NULL, project_id varchar(64) NOT NULL, PRIMARY KEY (id, project_id),
    FOREIGN KEY (user_id, project_id) REFERENCES users (id, project_id) ON DELETE CASCADE"""
SCHEMA = f"""
    CREATE EXTENSION IF NOT EXISTS vector;
    CREATE TABLE projects ({STAMPS}, project_id varchar(64) PRIMARY KEY, project_secret varchar(255) NOT NULL,
        profile_config text, status varchar(16) NOT NULL DEFAULT 'active');
    CREATE TABLE users ({STAMPS}, project_id varchar(64) REFERENCES projects ON DELETE CASCADE,
        additional_fields jsonb, PRIMARY KEY (id, project_id));
    CREATE TABLE general_blobs ({OWNED}, blob_type varchar(16), blob_data jsonb, additional_fields jsonb);
    CREATE TABLE buffer_zones ({OWNED}, blob_id uuid, blob_type varchar(16), token_size int, status varchar(16),
        FOREIGN KEY (blob_id, project_id) REFERENCES general_blobs (id, project_id) ON DELETE CASCADE);
    CREATE TABLE user_profiles ({OWNED}, content text, attributes jsonb);
    CREATE TABLE user_events ({OWNED}, event_data jsonb, embedding vector(3));
    CREATE TABLE user_event_gists ({OWNED}, event_id uuid, gist_data jsonb, embedding vector(3),
        FOREIGN KEY (event_id, project_id) REFERENCES user_events (id, project_id) ON DELETE CASCADE);
    CREATE TABLE user_statuses ({OWNED}, type varchar(32), attributes jsonb);
    CREATE TABLE billings ({STAMPS}, usage_left int, next_refill_at timestamptz, PRIMARY KEY (id));
    CREATE TABLE project_billings (project_id varchar(64) REFERENCES projects, billing_id uuid REFERENCES billings,
        created_at timestamptz DEFAULT now(), PRIMARY KEY (project_id, billing_id));
"""


class MemobaseDatabase:
    def __init__(self, url, connection):
        self.url, self.connection = url, connection

    def add(self, table, **columns):
        """Returns the row's id."""
        columns.setdefault("id", uuid.uuid4())
        values = [Jsonb(value) if isinstance(value, dict) else value for value in columns.values()]
        places = ", ".join(["%s"] * len(values))
        self.connection.execute(f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({places})", values)
        return str(columns["id"])


@contextmanager
def memobase_database(server_url):
    """An empty one, on the same PostgreSQL server as `server_url`."""
    name = f"old_{secrets.token_hex(4)}"
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    url = make_conninfo(server_url, dbname=name)
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(SCHEMA)
        yield MemobaseDatabase(url, connection)
