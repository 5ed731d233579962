"""Settings come from a TOML file, and flags override them."""

import difflib
from pathlib import Path
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit

import tomli
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, ValidationInfo

from wildsign.errors import WildsignError, first_problem


def _beside_the_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {}).get("folder", ""), path.expanduser())


def _broker_url(text: str) -> str:
    text = text if "://" in text else f"mqtt://{text}"
    try:
        url = urlsplit(text)
        if url.scheme in ("mqtt", "mqtts") and url.hostname and url.port != 0:
            return text
    except ValueError:
        pass
    raise ValueError("must look like mqtt://HOST:1883 or mqtts://HOST:8883")


SettingsPath = Annotated[Path, AfterValidator(_beside_the_file)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


class LinkSettings(Section):
    broker: Annotated[str, AfterValidator(_broker_url), Field(repr=False)]
    authority: SettingsPath | None = None
    certificate: SettingsPath | None = None
    key: SettingsPath | None = None
    keepalive: int = Field(120, ge=1, le=3600)  # seconds; each ping costs about 200 bytes


AnySettings = TypeVar("AnySettings", bound=Section)


def load_settings(kind: type[AnySettings], file: Path | None, **flags: Any) -> AnySettings:
    try:
        values = tomli.loads(file.read_text("utf-8-sig")) if file else {}
    except (tomli.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise WildsignError(f"{file} is not TOML in UTF-8 ({error}): correct it.") from None
    for name in values.keys() - kind.model_fields.keys():
        likely = difflib.get_close_matches(name.lower(), kind.model_fields, 1)
        remedy = f"did you mean `{likely[0]}`?" if likely else "remove it."
        raise WildsignError(f"{file} has a setting `{name}` that does not exist: {remedy}")
    for name, value in flags.items():
        if value is not None:
            values[name] = value.absolute() if isinstance(value, Path) else getattr(value, "value", value)
    for name, field in kind.model_fields.items():
        if field.is_required() and name not in values:
            raise WildsignError(f"The setting `{name}` is missing: give --{name}, or put it in a --config file.")
    try:
        return kind.model_validate(values, context={"folder": file.absolute().parent if file else Path()})
    except ValidationError as error:
        raise WildsignError(f"A setting is wrong. {first_problem(error)}.") from None
