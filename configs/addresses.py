"""Addresses of databases, and the password that one may hold."""

import re

# Up to the last @, since people leave a password's own @ and / unquoted. A port is no password.
_AFTER_USER = re.compile(r"(://[^:/]*:)(?![0-9]+[/?]|@)(.+)(?=@)")
_PARAMETER = re.compile(r"([?&](?:ssl)?password=)([^&]+)")
_REFERENCE = re.compile(r"\$\{(secret:)?[\w-]+\}")
_DATABASE = re.compile(
    r"(jdbc:)?(sqlite|postgres(ql)?|mysql|mariadb|mssql|oracle|redshift|snowflake|bigquery|duckdb"
    r"|trino|clickhouse)(\+\w+)?://",
    re.IGNORECASE,
)
SQLITE = "sqlite:///"


def is_database(address: str) -> bool:
    """Whether it is a database's URL, or a reference that stands for a whole one."""
    return bool(_DATABASE.match(address) or _REFERENCE.fullmatch(address))


def plain_passwords(address: str) -> list[str]:
    """The passwords that are written out in a URL, and not referred to."""
    if not _DATABASE.match(address) or address.startswith(SQLITE):
        return []
    bare = _REFERENCE.sub("", address)
    return [match[2] for form in (_AFTER_USER, _PARAMETER) for match in form.finditer(bare)]


def masked(address: str) -> str:
    """The address as it may be shown."""
    if not plain_passwords(address):
        return address
    return _PARAMETER.sub(r"\1***", _AFTER_USER.sub(r"\1***", address))
