"""Prints a use of each declaration in the installed headers, a line each. tests/release/run.sh compiles such lines.

Usage: declarations.py PREFIX/include
"""

import subprocess
import sys
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from clang.cindex import AccessSpecifier, Cursor, Index, TranslationUnit
from clang.cindex import CursorKind as Kind

CLASSES = (Kind.STRUCT_DECL, Kind.CLASS_DECL)
TEMPLATES = (Kind.FUNCTION_TEMPLATE, Kind.CLASS_TEMPLATE)


def spelt(cursor: Cursor) -> str:
    return str(cursor.type.get_canonical().spelling)


def calls(function: Cursor, callee: str, first: list[str], result: str) -> Iterator[str]:
    """One for each number of arguments, so that a default cannot go. A call lets later releases add parameters."""
    parameters = list(function.get_arguments())
    least = sum("=" not in (token.spelling for token in each.get_tokens()) for each in parameters)
    for count in range(least, len(parameters) + 1):
        declared = first + [f"Type<{spelt(each)}> a{i}" for i, each in enumerate(parameters[:count])]
        given = ", ".join(f"PASS(a{i})" for i in range(count))
        yield f"USE(({', '.join(declared)}) -> {result} {{ return {callee}({given}); }})"


def member_uses(owner: Cursor, member: Cursor) -> Iterator[str]:
    name, own = spelt(owner), member.spelling
    if member.access_specifier == AccessSpecifier.PROTECTED and own and member.kind != Kind.CONSTRUCTOR:
        yield f"INHERITS({name}, {own})"
    elif member.access_specifier != AccessSpecifier.PUBLIC:
        return
    elif member.kind in (Kind.FIELD_DECL, Kind.VAR_DECL):
        yield f"static_assert(std::is_same_v<decltype({name}::{own}), {spelt(member)}>);"
    elif member.kind == Kind.CONSTRUCTOR and not owner.is_abstract_record() and not member.is_deleted_method():
        yield from calls(member, f"new {name}", [], "void*")
    elif member.kind == Kind.CXX_METHOD and member.is_static_method():
        yield from calls(member, f"{name}::{own}", [], member.result_type.get_canonical().spelling)
    elif member.kind == Kind.CXX_METHOD and not member.is_deleted_method():
        holder = f"{'const ' * member.is_const_method()}{name}& self"
        yield from calls(member, f"self.{own}", [holder], member.result_type.get_canonical().spelling)
        if member.is_virtual_method():
            yield f"SIGNATURE({name}, {own}, {spelt(member)})"  # An override needs it exactly.
    elif member.kind == Kind.FUNCTION_TEMPLATE and not own.startswith(owner.spelling):
        yield f"INHERITS({name}, {own})"
    else:
        yield from uses(member)


def class_uses(owner: Cursor) -> Iterator[str]:
    members = list(owner.get_children())
    fields = [each for each in members if each.kind == Kind.FIELD_DECL]
    yield f"static_assert(sizeof({spelt(owner)}) > 0);"
    if owner.kind == Kind.STRUCT_DECL:  # Braces fill a struct by position.
        yield from (f"PRECEDES({spelt(owner)}, {a.spelling}, {b.spelling})" for a, b in pairwise(fields))
    for member in members:
        yield from member_uses(owner, member)


def uses(cursor: Cursor) -> Iterator[str]:
    if cursor.kind in CLASSES and cursor.is_definition():
        yield from class_uses(cursor)
    elif cursor.kind == Kind.ENUM_DECL:
        for each in cursor.get_children():
            yield f"static_assert(static_cast<int>({spelt(cursor)}::{each.spelling}) == {each.enum_value});"
    elif cursor.kind == Kind.FUNCTION_DECL:
        yield from calls(cursor, f"dyseg::{cursor.spelling}", [], cursor.result_type.get_canonical().spelling)
    elif cursor.kind == Kind.TYPE_ALIAS_DECL:
        yield f"static_assert(std::is_same_v<{cursor.type.spelling}, {spelt(cursor)}>);"
    elif cursor.kind in (*TEMPLATES, Kind.VAR_DECL) and cursor.semantic_parent.kind == Kind.NAMESPACE:
        yield f"using dyseg::{cursor.spelling};"


def parse(include: Path) -> TranslationUnit:
    headers = [path for path in sorted(include.rglob("*.h")) if "cuda" not in path.parts]
    builtins = subprocess.check_output(["c++", "-print-file-name=include"], text=True).strip()
    flags = ["-std=c++20", f"-I{include}", "-isystem/usr/include/opencv4", f"-isystem{builtins}"]
    flags += ["-U__SSE2__", "-U__SSE3__", "-DCV_DISABLE_OPTIMIZATION"]  # clang cannot read GCC's intrinsics.
    source = "".join(f"#include <{path.relative_to(include)}>\n" for path in headers)
    unit = Index.create().parse(
        "all.cpp", flags, [("all.cpp", source)], TranslationUnit.PARSE_DETAILED_PROCESSING_RECORD
    )
    if errors := [str(each) for each in unit.diagnostics if each.severity >= each.Error]:
        sys.exit("\n".join(errors))  # clang would go on with int for each type that it has not understood.
    return unit


def main(include: Path) -> None:
    lines = []
    for cursor in parse(include).cursor.get_children():
        if cursor.kind == Kind.NAMESPACE and cursor.spelling == "dyseg":
            lines += [line for each in cursor.get_children() for line in uses(each)]
        elif cursor.kind == Kind.INCLUSION_DIRECTIVE and cursor.location.file.name == "all.cpp":
            lines.append(f"#include <{cursor.spelling}>")
    print("\n".join(dict.fromkeys(line for line in lines if "detail::" not in line)))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
