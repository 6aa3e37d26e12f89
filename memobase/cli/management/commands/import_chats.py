from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from django.core.management import BaseCommand, CommandError, CommandParser
from pydantic import BaseModel, ValidationError
from tqdm import tqdm

from blobs.readers import UnreadableFile
from buffer.importing import ChatImport, Survey
from memobase.access import DEFAULT, Access, Namespace
from memobase.cli.confirming import confirm
from memobase.cli.projects import find_project
from memobase.conf import config
from memobase.errors import Problem, describe
from memobase.models.tenancy import ROOT_PROJECT
from memobase.text import TimeZoneName
from memobase.users import find_user


class Options(BaseModel):
    file: Path
    user: str
    project: str
    namespace: Namespace
    timezone: TimeZoneName | None
    yes: bool


class Command(BaseCommand):
    help = "Import a ChatGPT or Claude export, other chat files, or notes. Importing again adds only what is new."
    requires_system_checks = []

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("file", help="a .zip, .json, .jsonl, .md or .txt file, or a folder of them")
        parser.add_argument("--user", required=True, help="whose history it is")
        parser.add_argument("--project", default=ROOT_PROJECT)
        parser.add_argument("--namespace", default=DEFAULT)
        parser.add_argument("--timezone", help="for times that name no offset (default: the user's)")
        parser.add_argument("--yes", action="store_true", help="do not ask before causing model calls")

    def handle(self, **options: Any) -> None:
        try:
            self.import_chats(Options(**options))
        except ValidationError as error:
            raise CommandError(describe(error)) from None
        except (UnreadableFile, Problem) as error:
            raise CommandError(error) from None

    def import_chats(self, options: Options) -> None:
        project = find_project(options.project)
        zone = ZoneInfo(options.timezone) if options.timezone else None
        user = find_user(project, options.user)
        history = ChatImport(Access(project), user, options.file, namespace=options.namespace, zone=zone)
        with tqdm(desc="Reading", unit=" messages", leave=False, disable=None) as bar:
            survey = history.survey(bar.update)
        if not survey.new:
            self.stdout.write(f"Nothing to add: all {survey.messages:,} messages were imported before.")
            return
        if config.has_llm:
            self.confirm(survey, options.yes)
        with tqdm(desc="Storing", unit=" messages", total=survey.messages, disable=None) as bar:
            added = history.run(bar.update)
        self.stdout.write(f"Imported {added:,} of {survey.messages:,} messages for {user} into {options.namespace}.")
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
