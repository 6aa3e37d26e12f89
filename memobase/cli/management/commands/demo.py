from typing import Any

from django.core.management import CommandParser
from django.urls import reverse

from memobase.cli.base import MemobaseCommand
from memobase.cli.projects import find_project
from memobase.console.sample import USER_ID, load_sample, remove_sample
from memobase.models.tenancy import ROOT_PROJECT


class Command(MemobaseCommand):
    help = "Load a made-up user, to look around the console with. It needs no model."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--project", default=ROOT_PROJECT)
        parser.add_argument("--remove", action="store_true", help="forget the made-up user again")

    def handle(self, *, project: str, remove: bool, **options: Any) -> None:
        if remove:
            existed = remove_sample(find_project(project))
            self.stdout.write(f"Removed {USER_ID}." if existed else f"{project} has no sample.")
        else:
            page = reverse("admin:user", args=[load_sample(find_project(project)).pk])
            self.stdout.write(f"Loaded the made-up user {USER_ID} into {project}. See {page} in the console.")
