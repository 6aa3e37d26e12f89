from collections.abc import Iterator
from typing import Any

from django.core.management import CommandError

from memobase.cli import schema
from memobase.cli.base import MemobaseCommand
from memobase.cli.bootstrap import root_project
from memobase.monitoring import diagnosis
from memobase.monitoring.diagnosis import Finding


class Command(MemobaseCommand):
    help = "Check the database, model, embedder and backlog, and say what to do. Exits with 1 if anything fails."

    def handle(self, **options: Any) -> None:
        failures = 0
        for finding in self.examine():
            failures += finding.state == "FAIL"
            self.stdout.write(f"{finding.state:<4}  {finding.subject:<8}  {finding.text}")
            if finding.advice:
                self.stdout.write(f"{'':<16}{finding.advice}")
        if failures:
            raise CommandError(f"{failures} of the checks failed.")

    def examine(self) -> Iterator[Finding]:
        yield from diagnosis.settings()
        yield from diagnosis.database()
        if count := schema.pending_migrations():
            yield Finding("schema", "FAIL", f"{count} migrations are pending.", "`memobase serve` applies them.")
            return
        yield from diagnosis.model(root_project())
        yield from diagnosis.embedder()
        yield from diagnosis.work()
