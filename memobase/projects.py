"""Creating projects."""

import re

from memobase.errors import Conflict, Invalid
from memobase.models import Project


def create_project(project_id: str) -> Project:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", project_id):
        raise Invalid("A project's id is 1 to 64 ASCII letters, digits, `_` or `-`.")
    project, created = Project.objects.get_or_create(pk=project_id)
    if not created:
        raise Conflict(f"The project {project} exists already.")
    return project
