"""What staff type. The services and their schemas have the last word on what is valid."""

from typing import Any

from django import forms
from pydantic import TypeAdapter, ValidationError

from memobase import profile_config
from memobase.access import DEFAULT
from memobase.console.models import Role
from memobase.errors import Invalid, describe
from memobase.masking import KINDS
from memobase.models import Credential, Project
from memobase.text import TimeZoneName
from profiles.models import Kind, MemoryType


class Text(forms.CharField):
    def __init__(self, rows: int = 3, placeholder: str = "", **options: Any) -> None:
        super().__init__(widget=forms.Textarea({"rows": rows, "placeholder": placeholder}), **options)

    def to_python(self, value: Any) -> Any:
        # Browsers send CRLF, which would make every edit look like a rewording.
        return super().to_python(value and value.replace("\r\n", "\n"))


class CommaList(forms.CharField):
    def clean(self, value: Any) -> list[str]:
        return [name.strip() for name in super().clean(value).split(",") if name.strip()]


class MemoryForm(forms.Form):
    content = Text(4)
    topic = forms.CharField(required=False, help_text="With a topic, it is part of the profile.")
    sub_topic = forms.CharField(required=False, label="Sub-topic")
    type = forms.ChoiceField(choices=MemoryType.choices, initial=MemoryType.FACT)
    importance = forms.FloatField(min_value=0, max_value=1, initial=0.5)
    namespace = forms.CharField(initial=DEFAULT)
    private = forms.BooleanField(required=False, help_text="Kept out of search, context and prompts.")


class VersionForm(forms.Form):
    version = forms.IntegerField(widget=forms.HiddenInput)


class MemoryEditForm(MemoryForm, VersionForm):
    pass


class MemoryFilter(forms.Form):
    q = forms.CharField(
        required=False, widget=forms.SearchInput({"placeholder": "Filter by words", "aria-label": "Words"})
    )
    kind = forms.ChoiceField(
        required=False, choices=[("", "All kinds"), *Kind.choices], widget=forms.Select({"aria-label": "Kind"})
    )
    state = forms.ChoiceField(
        required=False,
        choices=[("", "Current"), ("past", "Archived or expired")],
        widget=forms.Select({"aria-label": "State"}),
    )


class KeyForm(forms.Form):
    name = forms.CharField(max_length=256, help_text="What the key is for.")


class TokenForm(forms.Form):
    client = forms.CharField(help_text="The program that will hold the token.")
    namespaces = CommaList(initial=DEFAULT, help_text="Separated by commas. project:* is a pattern.")
    groups = CommaList(required=False)
    days = forms.IntegerField(label="Expires after days", required=False, min_value=1, max_value=36_500)
    read_only = forms.BooleanField(required=False)


class NewProjectForm(forms.Form):
    id = forms.CharField(help_text="Letters, digits, _ and -. It cannot be changed later.")


class ProjectForm(forms.ModelForm):
    profile_config = Text(
        16,
        "additional_user_profiles:\n  - topic: garden\n    sub_topics: [plants, tools]\nevent_tags: [mood]",
        required=False,
        strip=False,
        help_text="YAML: topics, event tags and language. Empty uses the server's.",
    )
    masked_kinds = forms.MultipleChoiceField(
        label="Mask",
        choices=[(kind, kind.replace("_", " ").capitalize()) for kind in KINDS],
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="Applies to messages that arrive from now on.",
    )
    monthly_token_quota = forms.IntegerField(
        required=False,
        min_value=0,
        max_value=10**15,
        help_text="Empty means the plan's.",
    )

    class Meta:
        model = Project
        fields = (
            "profile_config",
            "masked_kinds",
            "mask_before_storage",
            "monthly_token_quota",
            "plan",
            "timezone",
            "suspended",
        )
        labels = {"timezone": "Time zone"}
        help_texts = {
            "mask_before_storage": "The words as said are then never stored.",
            "timezone": "Such as Europe/Lisbon, for users who have none of their own.",
            "suspended": "Its keys and tokens are refused.",
        }

    def clean_profile_config(self) -> str:
        try:
            profile_config.parse(self.cleaned_data["profile_config"])
        except Invalid as problem:
            raise forms.ValidationError(problem.detail) from None
        return self.cleaned_data["profile_config"]

    def clean_timezone(self) -> str:
        try:
            return self.cleaned_data["timezone"] and TypeAdapter(TimeZoneName).validate_python(
                self.cleaned_data["timezone"]
            )
        except ValidationError as error:
            raise forms.ValidationError(f"It {describe(error)}.") from None


class MemberForm(forms.Form):
    username = forms.CharField(help_text="Of an account that a superuser has made under Staff.")
    role = forms.TypedChoiceField(choices=Role.choices, coerce=int)
    sees_raw_text = forms.BooleanField(required=False, help_text="May read the words as said, before masking.")


class WebhookForm(forms.Form):
    url = forms.CharField(label="URL", help_text="Every change in the project is posted here, signed.")


class QueryForm(forms.Form):
    query = forms.CharField(widget=forms.TextInput({"placeholder": "Ask as an assistant would", "autocomplete": "off"}))
    client = forms.ModelChoiceField(Credential.objects.none(), label="As", required=False, empty_label="A project key")
    namespaces = CommaList(required=False, widget=forms.TextInput({"placeholder": "The caller's usual ones"}))
    max_tokens = forms.IntegerField(label="Token budget", initial=1000)


class MessageForm(forms.Form):
    content = Text(2, "Something this user might say", label="Message")
    namespace = forms.CharField(initial=DEFAULT)
    flush = forms.BooleanField(label="Flush at once", required=False, initial=True)
