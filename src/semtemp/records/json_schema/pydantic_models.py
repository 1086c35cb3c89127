"""A Pydantic model's JSON Schema, with what its usual export leaves out and its own check then demands."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from semtemp.records.json_schema.decimals import digit_limits

_KEY_PATTERNS = {
    "integer": "^-?(?:0|[1-9][0-9]*)$",
    "number": r"^-?[0-9]+(?:\.[0-9]+)?$",
    "boolean": "^(?:true|false)$",
}


class ExactSchema(GenerateJsonSchema):
    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        digits, places = schema.get("max_digits"), schema.get("decimal_places")
        limits = digit_limits(None if digits is None else max(0, digits - (places or 0)), places)
        number = super().decimal_schema(schema).get("anyOf", [{"type": "number"}])[0]
        return {**number, "allOf": [limits]}

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        is_naive = schema.get("tz_constraint") == "naive"
        return super().datetime_schema(schema) | ({"format": "date-time-local"} if is_naive else {})

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        found = super().dict_schema(schema)
        keys = self.generate_inner(schema["keys_schema"]) if "keys_schema" in schema else {}
        if "enum" not in keys and (pattern := _KEY_PATTERNS.get(str(keys.get("type")))):
            found["propertyNames"] = {"pattern": pattern}
        elif "enum" in keys:
            found["propertyNames"] = {"enum": keys["enum"]}
        return found
