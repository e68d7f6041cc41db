"""A server's address and credentials, which come from environment variables alone."""

import re
from typing import Self
from urllib.parse import urlsplit

from pydantic import Field, FilePath, SecretStr, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from hilum.errors import RefusalError
from hilum.spec.query import NAMED_SERVER, parse_server_name

PREFIX = "HILUM_DICOMWEB_"


class Server(BaseSettings):
    model_config = SettingsConfigDict(env_ignore_empty=True)

    prefix: str  # of its variables
    url: str
    token: SecretStr | None = None
    token_file: FilePath | None = None
    user: str | None = None
    password: SecretStr | None = None
    ca_file: FilePath | None = None
    patience_s: float = Field(default=300, ge=0, allow_inf_nan=False)
    settle_s: float = Field(default=30, ge=0, allow_inf_nan=False)

    @classmethod
    def at(cls, address: str) -> Self:
        """Read the settings of a URL, or those of `dicomweb://NAME`.

        Each name has variables of its own, so that no server is sent another's credentials.
        """
        prefix, given = PREFIX, {"url": address}
        if (name := parse_server_name(address)) is not None:
            if not re.fullmatch(NAMED_SERVER, address):
                raise RefusalError(
                    "dicomweb:// must be followed by a server's name alone, in lower-case "
                    "letters, digits and hyphens. Or give its URL, which starts with https://."
                )
            prefix, given = f"{PREFIX}{name.upper().replace('-', '_')}_", {}
        try:
            server = cls(_env_prefix=prefix, prefix=prefix, **given)  # type: ignore[arg-type]
        except ValidationError as error:
            problem = error.errors()[0]
            variable = f"{prefix}{problem['loc'][0]}".upper()
            if problem["type"] == "missing":
                raise RefusalError(f"{address} has no URL. Set {variable}.") from None
            raise RefusalError(f"{variable}: {problem['msg']}.") from None
        server.url = server.url.strip().rstrip("/")
        server._check_url()
        server._check_credentials()
        return server

    def read_token(self) -> str | None:
        """Return the bearer token as it is now, since another program may renew its file."""
        if self.token_file:
            try:
                text = self.token_file.read_text(encoding="utf-8-sig", errors="replace")
            except OSError as error:
                raise RefusalError(f"{self.token_file} cannot be read: {error.strerror}.") from None
        elif self.token:
            text = self.token.get_secret_value()
        else:
            return None
        if not (match := re.fullmatch(r"\s*(?:Bearer +)?([!-~]+)\s*", text)):
            place = self.token_file or f"{self.prefix}TOKEN"
            raise RefusalError(f"{place} must hold a bearer token on one line, and nothing else.")
        return match[1]

    def _check_url(self) -> None:
        """Refuse a URL without showing it, as it may hold a secret."""
        try:
            parts = urlsplit(self.url)
            is_web_address = self.url.startswith(("http://", "https://")) and parts.port != 0
        except ValueError:
            is_web_address = False
        if not (is_web_address and parts.hostname):
            raise RefusalError(
                "A DICOMweb server is given as https://HOST/PATH or as dicomweb://NAME."
            )
        if "@" in self.url or parts.query or parts.fragment:
            raise RefusalError(
                "A DICOMweb URL may hold neither credentials nor a query. For credentials, set "
                f"{self.prefix}TOKEN_FILE, or {self.prefix}USER and {self.prefix}PASSWORD."
            )
        if self.ca_file and parts.scheme != "https":
            raise RefusalError(f"{self.prefix}CA_FILE is set, so the URL must start with https://.")

    def _check_credentials(self) -> None:
        if sum(map(bool, (self.token, self.token_file, self.user))) > 1:
            raise RefusalError(f"Set only one of {self.prefix}TOKEN, _TOKEN_FILE and _USER.")
        if bool(self.user) != bool(self.password):
            raise RefusalError(f"Set both {self.prefix}USER and {self.prefix}PASSWORD.")
        self.read_token()
