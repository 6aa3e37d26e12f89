"""Wording a question as a chat request, and doing without the options that an endpoint rejects."""

import json
import re
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any

_FORMAT = re.compile(r"response.?format|schema|json.?(object|mode)|structured.?output|grammar", re.I)
SYSTEM_ROLE_COMPLAINT = re.compile(
    r"system.? (role|message)|role.{0,40}system|developer instruction|roles must alternate", re.I
)
_WEAKER_FORMAT = {"json_schema": "json_object", "json_object": None}


@dataclass(frozen=True)
class Question:
    system: str
    prompt: str
    schema: dict[str, Any]
    example: tuple[str, str] | None = None

    @property
    def turns(self) -> list[str]:
        return [*(self.example or ()), self.prompt]


@dataclass(frozen=True)
class Dialect:
    takes_temperature: bool = True
    takes_system_role: bool = True
    json_mode: str | None = "json_schema"

    def request(self, question: Question) -> dict[str, Any]:
        """No token limit is sent: providers disagree on its name, and reasoning models spend it on thinking."""
        request: dict[str, Any] = {"temperature": 0.2} if self.takes_temperature else {}
        system = question.system
        if self.json_mode == "json_schema":
            described = {"name": "answer", "strict": True, "schema": question.schema}
            request["response_format"] = {"type": "json_schema", "json_schema": described}
        else:
            system += f"\nThe JSON follows this schema: {json.dumps(question.schema)}"
            if self.json_mode:
                request["response_format"] = {"type": self.json_mode}
        chat = [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), question.turns)]
        if self.takes_system_role:
            chat.insert(0, {"role": "system", "content": system})
        else:
            chat[0]["content"] = f"{system}\n\n{chat[0]['content']}"
        return request | {"messages": chat}

    def without(self, complaint: str) -> "Dialect | None":
        """The dialect that lacks what the complaint names, if it names something that can go."""
        if self.takes_temperature and "temperature" in complaint.lower():
            return replace(self, takes_temperature=False)
        if self.json_mode and _FORMAT.search(complaint):
            return replace(self, json_mode=_WEAKER_FORMAT[self.json_mode])
        if self.takes_system_role and SYSTEM_ROLE_COMPLAINT.search(complaint):
            return replace(self, takes_system_role=False)
        return None
