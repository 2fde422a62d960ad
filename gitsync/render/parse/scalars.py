"""Reads YAML scalars as kubectl does, which differs from PyYAML and from both YAML standards."""

from __future__ import annotations

import base64
import math
import re
import struct
from decimal import Decimal
from functools import lru_cache

Scalar = str | int | float | bool | None

CORE_TAG = "tag:yaml.org,2002:"
_LONGEST_COMMON_VALUE = 80
_INT64 = range(-(2**63), 2**63)
_UINT64 = range(2**64)
_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "true", "True", "TRUE", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "false", "False", "FALSE", "off", "Off", "OFF"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **dict.fromkeys((".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"), math.inf),
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), -math.inf),
}
_INTEGER_FORMS = (
    (re.compile(r"([-+]?)([1-9][0-9]{0,19})"), 10),
    (re.compile(r"([-+]?)(?:0[oO]|(?=0))([0-7]+)"), 8),
    (re.compile(r"([-+]?)0[xX]([0-9a-fA-F]+)"), 16),
    (re.compile(r"([-+]?)0[bB]([01]+)"), 2),
    (re.compile(r"0b([-+])([01]+)"), 2),
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_UNDERSCORE_BETWEEN_DIGITS = re.compile(r"(?<=[0-9])_(?=[0-9])")
_TYPES_BY_TAG: dict[str, tuple[type, ...]] = {
    f"{CORE_TAG}null": (type(None),),
    f"{CORE_TAG}bool": (bool,),
    f"{CORE_TAG}int": (int,),
    f"{CORE_TAG}float": (int, float),
}


class Unquoted(str):
    """Unquoted text that contains `${`. Filling in a variable may turn it into a number or a boolean."""

    __slots__ = ()


class BadScalar(Exception):
    def __init__(self, message: str, fix: str) -> None:
        super().__init__(message)
        self.message = message
        self.fix = fix


def plain(text: str) -> Scalar:
    """The value of a scalar that has no quotes and no tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] == ".":
        number = _float(_UNDERSCORE_BETWEEN_DIGITS.sub("", text))
    elif text[0] in "0123456789+-":
        digits = text.replace("_", "")
        number = _integer(digits)
        if number is None:
            number = _float(digits)
    else:
        return text
    return text if number is None else number


def tagged(tag: str, text: str) -> Scalar:
    if tag == f"{CORE_TAG}binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode()
        except ValueError:
            message = "a !!binary value is not UTF-8 text in base64"
            raise BadScalar(message, "remove the tag, to keep the base64 as it is") from None
    if tag not in _TYPES_BY_TAG:
        return text
    value = plain(text)
    if type(value) not in _TYPES_BY_TAG[tag]:
        raise BadScalar("a value is not of the type that its tag names", "remove the tag")
    return value


def json_number(number: int | float) -> int | float:
    """A number as kubectl sends it: an integer if it is whole and fits 64 bits, else a float."""
    if isinstance(number, int):
        return number if number in _INT64 else float(number)
    if not math.isfinite(number):
        raise BadScalar("a number is infinite or not a number, which JSON cannot hold", "quote it")
    if number.is_integer() and (whole := int(Decimal(repr(number)))) in _INT64:
        return whole
    return number


def json_scalar(value: Scalar) -> Scalar:
    return json_number(value) if type(value) is int or type(value) is float else value


def json_key(value: Scalar) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        raise BadScalar("a key is null or missing", "write the key, in quotes")
    return _float_key(value) if isinstance(value, float) else str(value).lower()


@lru_cache(maxsize=2048)  # so that all objects share one copy of each common key
def plain_key(text: str) -> str:
    return json_key(plain(text))


def plain_value(text: str) -> Scalar:
    """As `plain`, ready for JSON and marked if it names a variable. Raises BadScalar."""
    return _common_value(text) if len(text) <= _LONGEST_COMMON_VALUE else _value(text)


def _value(text: str) -> Scalar:
    return json_scalar(Unquoted(text) if "${" in text else plain(text))


_common_value = lru_cache(maxsize=2048)(_value)  # as for keys: names, labels and images repeat


def _integer(digits: str) -> int | None:
    for form, base in _INTEGER_FORMS:
        if match := form.fullmatch(digits):
            number = int(match[1] + match[2], base)
            return number if number in (_INT64 if match[1] else _UINT64) else None
    return None


def _float(digits: str) -> float | None:
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return number
    return None


def _float_key(number: float) -> str:
    """Go's shortest spelling of the number as a 32-bit float."""
    single = _as_float32(number)
    if not math.isfinite(single):
        return str(single).replace("inf", ".inf").replace("nan", ".nan")
    spellings = (f"{single:.{decimals}e}" for decimals in range(9))
    shortest = next(text for text in spellings if _as_float32(float(text)) == single)
    return f"{Decimal(shortest):f}" if -4 <= int(shortest.partition("e")[2]) < 6 else shortest


def _as_float32(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
