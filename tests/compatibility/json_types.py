"""Checks real JSON values against the `types` of interface.yaml."""

from tests.compatibility.interface import RELEASED, assert_has_all

TYPES, WORDS = RELEASED["types"], RELEASED["words"]
_BASIC_TYPES = {"string": str, "integer": int, "boolean": bool, "object": dict}


class TypeChecker:
    """Remembers the types that it has met, since an empty list or a null says nothing about its type."""

    def __init__(self):
        self.seen = set()

    def check(self, value, expected, where):
        if expected.endswith("?"):
            if value is not None:
                self.check(value, expected[:-1], where)
        elif expected.endswith("[]"):
            assert isinstance(value, list), f"{where} is {value!r}, not a list"
            for item in value:
                self.check(item, expected[:-2], f"{where}[]")
        elif expected.endswith("{}"):
            assert isinstance(value, dict), f"{where} is {value!r}, not an object"
            for key, item in value.items():
                self.check(item, expected[:-2], f"{where}.{key}")
        elif expected in WORDS:
            assert value in WORDS[expected], f"{where} is {value!r}, not one of {expected}"
        elif expected in TYPES:
            assert isinstance(value, dict), f"{where} is {value!r}, not an object"
            assert_has_all(value, TYPES[expected], where)
            self.seen.add(expected)
            for field, field_type in TYPES[expected].items():
                self.check(value[field], field_type, f"{where}.{field}")
        else:
            assert type(value) is _BASIC_TYPES[expected], f"{where} is {value!r}, not of type {expected}"
