"""Case files: TOML that is checked against a schema, with a sentence for each mistake."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    ValidationError,
    model_validator,
)

from ...core.errors import InputError
from ...parallel import Comm, on_root
from ..files import PathLike, naming, parsing

one_or_list = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Table(BaseModel):
    """A table of a case file, which refuses unknown keys and values of the wrong type."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and cls.model_config.get("extra") != "allow":
            for key in table:
                if key not in cls.model_fields:
                    raise InputError(f"unknown key {key!r}. Use: {', '.join(cls.model_fields)}.")
        return table

    def _either(self, first: str, second: str) -> None:
        if (getattr(self, first) is None) == (getattr(self, second) is None):
            raise InputError(f"give exactly one of {first} and {second}.")

    def _alone(self, key: str, *others: str) -> None:
        if key in self.model_fields_set and (extra := self.model_fields_set.intersection(others)):
            raise InputError(f"{min(extra)} has no meaning beside {key}. Remove one of them.")


def read_case[T: Table](path: PathLike, schema: type[T], comm: Comm) -> T:
    """Read a case file and check it against `schema`. Collective."""

    def load() -> dict[str, Any]:
        with parsing(path, "UTF-8 text"):
            try:
                return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
            except tomllib.TOMLDecodeError as error:
                raise InputError(f"is not valid TOML: {error}.") from None

    tables = on_root(comm, load)
    with naming(path):
        try:
            return schema.model_validate(tables)
        except ValidationError as error:
            raise InputError(" ".join(map(_sentence, error.errors()))) from None


def _sentence(error: Any) -> str:
    key = "".join(f"[{k}]" if isinstance(k, int) else f".{k}" for k in error["loc"]).lstrip(".")
    match error["type"]:
        case "missing":
            return f"{key} is missing."
        case "model_type":
            return f"{key} must be a table of keys, but is {error['input']!r}."
        case "value_error":
            return f"{key}: {error['ctx']['error']}".removeprefix(": ")
    return f"{key} {error['msg'].removeprefix('Input ')}, but is {error['input']!r}."
