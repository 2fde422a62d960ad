"""The entries of one kubeconfig file, with the checks that kubectl makes of them."""

from __future__ import annotations

import base64
import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic.alias_generators import to_camel

from gitsync.model.objects import Json
from gitsync.runtime.proxies import checked_proxy

Section = Literal["context", "cluster", "user"]
_SECTIONS: tuple[Section, ...] = ("context", "cluster", "user")


class InvalidKubeconfig(Exception):
    """A mistake in a kubeconfig. The message never quotes a value, which may be a credential."""


def _resolve_path(path: str, info: ValidationInfo) -> str:
    return path if Path(path).is_absolute() else os.path.normpath(Path(info.context or "", path))


def _resolve_command(command: str, info: ValidationInfo) -> str:
    """Resolves a relative path. A bare name is left to be looked up on PATH."""
    return _resolve_path(command, info) if os.sep in command else command


def _server_url(url: str) -> str:
    """As in kubectl, an address with no scheme means plain HTTP, and a query is dropped."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        scheme, rest = "http", url
    if scheme.lower() not in ("http", "https"):
        raise ValueError("it starts with neither https:// nor http://")
    return f"{scheme.lower()}://{re.sub('[?#][^@]*$', '', rest).rstrip('/')}"


def _decoded(text: Any) -> bytes:
    try:
        return base64.b64decode(text)
    except (TypeError, ValueError):
        raise ValueError("it is not base64") from None


def _valid_in_header(text: str) -> str:
    if not text.isprintable():
        raise ValueError("it has control characters")
    return text


_File = Annotated[str, AfterValidator(_resolve_path)]
_Data = Annotated[bytes, BeforeValidator(_decoded)]
_Header = Annotated[str, AfterValidator(_valid_in_header)]


class _KubeconfigEntry(BaseModel):
    model_config = ConfigDict(
        frozen=True, defer_build=True, alias_generator=lambda name: name.replace("_", "-")
    )

    @model_validator(mode="before")
    @classmethod
    def _without_empty_fields(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {key: value for key, value in fields.items() if value not in (None, "")}

    def _reject_file_and_data(self, *names: str) -> None:
        """Raises if a field is given both as a file and as inline data."""
        for name in names:
            if getattr(self, name) and getattr(self, f"{name}_data"):
                raise ValueError("it has both {0} and {0}-data".format(name.replace("_", "-")))


class ContextEntry(_KubeconfigEntry):
    cluster: str
    user: str = ""
    namespace: str = ""


class Extension(_KubeconfigEntry):
    name: str = ""
    extension: Any = None


class ClusterEntry(_KubeconfigEntry):
    server: Annotated[str, AfterValidator(_server_url)] = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: StrictBool = False
    certificate_authority: _File = ""
    certificate_authority_data: _Data = b""
    proxy_url: Annotated[str, AfterValidator(lambda url: checked_proxy(url, "it"))] = Field(
        default="", repr=False
    )
    disable_compression: StrictBool = False
    extensions: tuple[Extension, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.server:
            raise ValueError("it has no server")
        self._reject_file_and_data("certificate_authority")
        has_authority = self.certificate_authority or self.certificate_authority_data
        if self.uses_tls and self.insecure_skip_tls_verify and has_authority:
            raise ValueError("it has both a certificate authority and insecure-skip-tls-verify")
        return self

    @property
    def uses_tls(self) -> bool:
        return self.server.startswith("https://")

    def authority(self) -> bytes:
        """The certificates to trust, as PEM; empty for those of the system. Raises OSError."""
        file = self.certificate_authority
        return Path(file).read_bytes() if file else self.certificate_authority_data


class EnvironmentVariable(_KubeconfigEntry):
    name: str
    value: str = Field(default="", repr=False)


class ExecEntry(_KubeconfigEntry):
    model_config = ConfigDict(alias_generator=to_camel)

    api_version: str
    command: Annotated[str, AfterValidator(_resolve_command)]
    args: tuple[str, ...] = Field(default=(), repr=False)
    env: tuple[EnvironmentVariable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: StrictBool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class AuthProviderEntry(_KubeconfigEntry):
    name: str
    config: Json = Field(default_factory=dict, repr=False)


class Impersonation(_KubeconfigEntry):
    """The fields of a user that make it act as another."""

    name: _Header = Field(default="", alias="as")
    uid: _Header = Field(default="", alias="as-uid")
    groups: tuple[_Header, ...] = Field(default=(), alias="as-groups")
    extra: dict[str, tuple[_Header, ...]] = Field(default_factory=dict, alias="as-user-extra")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.name and (self.uid or self.groups or self.extra):
            raise ValueError("it has as-groups, as-uid or as-user-extra without `as`")
        return self


class UserEntry(_KubeconfigEntry):
    token: str = Field(default="", repr=False)
    token_file: _File = Field(default="", alias="tokenFile")
    username: str = ""
    password: str = Field(default="", repr=False)
    client_certificate: _File = ""
    client_certificate_data: _Data = b""
    client_key: _File = ""
    client_key_data: _Data = Field(default=b"", repr=False)
    exec: ExecEntry | None = None
    auth_provider: AuthProviderEntry | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        self._reject_file_and_data("client_certificate", "client_key")
        if self.has_certificate and not (self.client_key or self.client_key_data):
            raise ValueError("it has a client certificate and no key")
        if self.has_token and (self.username or self.password):
            raise ValueError("it has both a token and a username or password")
        if self.exec and self.auth_provider:
            raise ValueError("it has both exec and auth-provider")
        return self

    @property
    def has_credential(self) -> bool:
        return any((self.has_token, self.has_certificate, self.username, self.exec, self.auth_provider))

    @property
    def has_token(self) -> bool:
        return bool(self.token or self.token_file)

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)


EntryT = TypeVar("EntryT", bound=_KubeconfigEntry)


class _KubeconfigLoader(yaml.SafeLoader):
    """Reads a date, `=` and `12:30` as text, as kubectl does."""


def _number_or_text(loader: Any, node: Any) -> Any:
    return node.value if ":" in node.value else loader.construct_yaml_int(node)


_KubeconfigLoader.add_constructor("tag:yaml.org,2002:int", _number_or_text)
for _tag in ("timestamp", "value"):
    _KubeconfigLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)


@dataclass(frozen=True, repr=False)
class KubeconfigFile:
    """One parsed file. An entry is validated only when used, so a broken unused entry does no harm."""

    path: Path  # its relative paths start in the same folder
    current_context: str
    entries: dict[tuple[Section, str], Any]

    @classmethod
    def parse(cls, content: bytes, path: Path) -> KubeconfigFile:
        try:
            document = document_in(content) or {}
            named = [
                ((section, str(item.get("name") or "")), item.get(section) or {})
                for section in _SECTIONS
                for item in document.get(f"{section}s") or ()
            ]
        except (yaml.YAMLError, ValueError, AttributeError, TypeError, RecursionError):
            raise InvalidKubeconfig("it is malformed") from None
        entries: dict[tuple[Section, str], Any] = {}
        for (section, name), fields in named:
            if (section, name) in entries:
                raise InvalidKubeconfig(f"it has two {section}s named {name}")
            entries[section, name] = fields
        return cls(path, str(document.get("current-context") or ""), entries)

    def entry(self, section: Section, name: str, shape: type[EntryT]) -> EntryT:
        try:
            return shape.model_validate(self.entries[section, name], context=self.path.parent)
        except ValidationError as error:
            raise InvalidKubeconfig(f"the {section} {name}: {first_mistake(error)}") from None


def first_mistake(error: ValidationError) -> str:
    """Describes the first error by its field, and never quotes the value."""
    first = error.errors()[0]
    field = ".".join(map(str, first["loc"]))
    return ": ".join(filter(None, (field, first["msg"].removeprefix("Value error, "))))


def document_in(content: bytes) -> Any:
    with suppress(ValueError):  # PyYAML refuses JSON that is indented with tabs
        return json.loads(content)
    return next(yaml.load_all(content, _KubeconfigLoader), None)  # kubectl reads only the first
