"""Write made-up conversations in each format that can be imported."""

import json
import zipfile
from datetime import UTC, datetime, timedelta

START = datetime(2023, 5, 8, 13, 56, tzinfo=UTC)


def turns(texts):
    for number, text in enumerate(texts):
        yield number, number % 2 == 0, text, START + timedelta(minutes=number)


def chatgpt_node(parent, role, text, at, **fields):
    content = {"content_type": "text", "parts": [text]}
    message = {"author": {"role": role}, "create_time": at.timestamp(), "content": content, "recipient": "all"}
    return {"parent": parent, "message": message | fields}


def chatgpt(name, texts):
    mapping = {"node-1": {"parent": None, "message": None}}
    for number, by_user, text, at in turns(texts):
        mapping[f"node{number}"] = chatgpt_node(f"node{number - 1}", "user" if by_user else "assistant", text, at)
    return {"id": name, "title": name, "mapping": mapping, "current_node": f"node{len(texts) - 1}"}


def claude(name, texts):
    messages = [
        {
            "uuid": f"{name}-{number}",
            "sender": "human" if by_user else "assistant",
            "text": text,
            "content": [{"type": "text", "text": text}],
            "created_at": at.isoformat().replace("+00:00", "Z"),
        }
        for number, by_user, text, at in turns(texts)
    ]
    return {"uuid": name, "name": name, "chat_messages": messages}


def sharegpt(name, texts):
    messages = [{"from": "human" if by_user else "gpt", "value": text} for _, by_user, text, _ in turns(texts)]
    return {"id": name, "conversations": messages}


def openai(name, texts):
    messages = [
        {"role": "user" if by_user else "assistant", "content": text, "created_at": at.isoformat()}
        for _, by_user, text, at in turns(texts)
    ]
    return {"messages": messages}


FORMATS = [chatgpt, claude, sharegpt, openai]


def save(path, conversations):
    """Write JSON, JSON Lines or a zipped export, as the path's suffix says."""
    if path.suffix == ".jsonl":
        path.write_text("".join(json.dumps(conversation) + "\n" for conversation in conversations))
    elif path.suffix == ".zip":
        zipped(path, {"conversations.json": json.dumps(conversations), "user.json": '{"email": "ada@example.com"}'})
    else:
        path.write_text(json.dumps(conversations, indent=1))
    return path


def zipped(path, files, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path
