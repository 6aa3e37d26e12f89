"""The project that a command's `--project` names."""

from django.core.management import CommandError

from memobase.cli.bootstrap import root_project
from memobase.models import Project
from memobase.models.tenancy import ROOT_PROJECT


def find_project(project_id: str) -> Project:
    project = root_project() if project_id == ROOT_PROJECT else Project.objects.filter(pk=project_id).first()
    if project is None:
        raise CommandError(f"There is no project {project_id}. See `memobase project list`.")
    return project
