from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from django.core.management import CommandParser
from pydantic import BaseModel
from tqdm import tqdm

from buffer.importing import ChatImport, Survey
from memobase.access import Access
from memobase.cli.base import UserCommand
from memobase.cli.terminal import confirm
from memobase.conf import config
from memobase.models import EndUser
from memobase.text import TimeZoneName


class _Clock(BaseModel):
    timezone: TimeZoneName | None


class Command(UserCommand):
    help = "Import a ChatGPT or Claude export, other chat files, or notes. Importing again adds only what is new."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", type=Path, help="a .zip, .json, .jsonl, .md or .txt file, or a folder of them")
        super().add_arguments(parser)
        parser.add_argument("--timezone", help="for times that name no offset (default: the user's)")
        parser.add_argument("--yes", action="store_true", help="do not ask before causing model calls")

    def add_user_argument(self, parser: CommandParser) -> None:
        parser.add_argument("--user", required=True, help="whose history it is")

    def act(self, access: Access, user: EndUser, /, **options: Any) -> None:
        timezone = _Clock.model_validate(options).timezone
        zone = ZoneInfo(timezone) if timezone else None
        history = ChatImport(access, user, options["file"], namespace=options["namespace"], zone=zone)
        with tqdm(desc="Reading", unit=" messages", leave=False, disable=None) as bar:
            survey = history.survey(bar.update)
        if not survey.new:
            self.stdout.write(f"Nothing to add: all {survey.messages:,} messages were imported before.")
            return
        if config.has_llm:
            self.confirm(survey, options["yes"])
        with tqdm(desc="Storing", unit=" messages", total=survey.messages, disable=None) as bar:
            added = history.run(bar.update)
        self.stdout.write(f"Imported {added:,} of {survey.messages:,} messages for {user} into {history.namespace}.")
        if added < survey.messages:
            self.stdout.write("The others were there already.")
        if survey.undated:
            self.stdout.write(f"{survey.undated:,} named no time, and are dated by when their file was last saved.")
        self.stdout.write("Search finds them by their words now. The rest is done while `memobase serve` runs.")

    def confirm(self, survey: Survey, yes: bool) -> None:
        self.stdout.write(
            f"{survey.new:,} new messages hold {survey.tokens:,} tokens. "
            f"Expected calls to {config.best_llm_model} to distil them: about {survey.model_calls:,}."
        )
        if not yes:
            confirm("Nothing was imported.")
