"""PostgreSQL below Django: the embedded server, and what must be known of a database before settings load."""
