"""The lists that Django's admin draws. Models with no list of their own get a plain one."""

from memobase.console.admin import accounts, buffers, plain, tenants  # noqa: F401

plain.register_the_rest()
