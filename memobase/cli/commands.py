"""Django's management commands under their hyphenated names."""

from django.core.management import BaseCommand, ManagementUtility, get_commands, load_command_class

OVERVIEW = """\
usage: memobase COMMAND [--data-dir FOLDER] ...

Memobase remembers conversations for AI assistants and agents.

{commands}

`memobase COMMAND --help` describes a command. Django's own, such as `shell`
and `changepassword`, work too: `memobase help --commands` names them all."""


class Commands(ManagementUtility):
    def __init__(self, arguments: list[str]) -> None:
        super().__init__(["memobase", *arguments])

    def fetch_command(self, subcommand: str) -> BaseCommand:
        return super().fetch_command(subcommand.replace("-", "_"))

    def main_help_text(self, commands_only: bool = False) -> str:
        if commands_only:
            return "\n".join(sorted(["serve", *(name.replace("_", "-") for name in get_commands())]))
        summaries = {"serve": "Run the service: database, web server and workers"}
        for name, app in sorted(get_commands().items()):
            if app.startswith("memobase") and not getattr(command := load_command_class(app, name), "internal", False):
                summaries[name.replace("_", "-")] = command.help.split(". ")[0].rstrip(".")
        return OVERVIEW.format(commands="\n".join(f"  {name:<17} {text}" for name, text in summaries.items()))
