"""Beside a version's model file may lie a second object, with what training found out."""


def findings_key(object_key: str) -> str:
    return f"findings-{object_key}"
