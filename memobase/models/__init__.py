from memobase.models.changes import Action, Change, IdempotencyKey, Layer
from memobase.models.tenancy import Credential, EndUser, Project, Usage
from memobase.models.work import Job, Worker

__all__ = ["Action", "Change", "Credential", "EndUser", "IdempotencyKey", "Job", "Layer", "Project", "Usage", "Worker"]
