"""Django's management commands under their hyphenated names."""

from difflib import get_close_matches

from django.core.management import BaseCommand, ManagementUtility, get_commands, load_command_class

from memobase.errors import SetupError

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
        name = subcommand.replace("-", "_")
        if name not in get_commands():
            alike = get_close_matches(subcommand, self.main_help_text(commands_only=True).split(), n=1)
            hint = f"Did you mean `{alike[0]}`?" if alike else "See `memobase --help`."
            raise SetupError(f"There is no command `{subcommand}`. {hint}")
        return super().fetch_command(name)

    def main_help_text(self, commands_only: bool = False) -> str:
        if commands_only:
            return "\n".join(sorted(["serve", *(name.replace("_", "-") for name in get_commands())]))
        summaries = {"serve": "Run the service: database, web server and workers"}
        for name, app in sorted(get_commands().items()):
            if app.startswith("memobase") and not getattr(command := load_command_class(app, name), "internal", False):
                summaries[name.replace("_", "-")] = command.help.split(". ")[0].rstrip(".")
        return OVERVIEW.format(commands="\n".join(f"  {name:<17} {text}" for name, text in summaries.items()))
