#!/usr/bin/env python3
"""Fails if the modules in any folder of any crate import each other in a circle.

Siblings are compared, each with all that is inside it, and the folder's `mod.rs` counts as one of
them. A name that is re-exported counts for the module that defines it. Unit tests are left out.
"""

import graphlib
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

Module = tuple[str, ...]

COMMENT = re.compile(r'("(?:[^"\\]|\\.)*"|\'"\')|//[^\n]*', re.DOTALL)
TEST_MODULE = re.compile(r"#\[cfg\(test\)\]\s*(?:pub\S* )?mod \w+ \{.*", re.DOTALL)
USE = re.compile(r"^\s*(pub\S* )?use ([^;]+);", re.MULTILINE)
INLINE_PATH = re.compile(r"(?<!\(in )\b(?:crate|super)(?:::\w+)+")


@dataclass
class Source:
    imports: list[Module]
    # The origin is None for a name from another crate.
    reexports: dict[str, Module | None]


def leaves(tree: str) -> Iterator[tuple[Module, str]]:
    """Each path of a `use` tree, with the name that it gets."""
    stack: list[list[str]] = [[]]
    path: list[str] = []
    alias = ""
    for word in [*re.findall(r"\bas \w+|\w+|[{},*]", tree), ","]:
        if word == "{":
            stack.append(stack[-1] + path)
            path = []
        elif word in ",}":
            if path:
                whole = stack[-1] + path
                whole = whole[:-1] if whole[-1] == "self" else whole
                yield tuple(whole), alias or whole[-1]
            path, alias = [], ""
            if word == "}":
                stack.pop()
        elif word.startswith("as "):
            alias = word[3:]
        else:
            path.append(word)


def absolute(path: Module, within: Module, modules: set[Module]) -> Module | None:
    """The path from the crate's root, unless it leads to another crate."""
    match path[0]:
        case "crate":
            return path[1:]
        case "self":
            return within + path[1:]
        case "super" if path[1:2] == ("super",):
            return absolute(path[1:], within[:-1], modules)
        case "super":
            return within[:-1] + path[1:]
    return within + path if (*within, path[0]) in modules else None


def read(file: Path, module: Module, modules: set[Module]) -> Source:
    text = COMMENT.sub(lambda it: '""' if it[1] else "", file.read_text())
    text = TEST_MODULE.sub("", text)
    source = Source([], {})
    for is_public, tree in USE.findall(text):
        for path, name in leaves(tree):
            target = absolute(path, module, modules)
            if is_public:
                source.reexports[name] = target
            if target is not None:
                source.imports.append(target)
    for inline in INLINE_PATH.findall(USE.sub("", text)):
        source.imports.append(absolute(tuple(inline.split("::")), module, modules) or ())
    return source


def home(path: Module, sources: dict[Module, Source]) -> Module | None:
    """The module that defines what `path` names, unless another crate does."""
    depth = max(n for n in range(len(path) + 1) if path[:n] in sources)
    reexports = sources[path[:depth]].reexports
    if depth == len(path) or path[depth] not in reexports:
        return path[:depth]
    origin = reexports[path[depth]]
    return None if origin is None else home(origin + path[depth + 1 :], sources)


def circles(src: Path) -> Iterator[str]:
    files = {}
    for file in sorted(src.rglob("*.rs")):
        parts = file.relative_to(src).with_suffix("").parts
        # A file with a dot in its name is generated, and is included in a module.
        if parts[-1] != "tests" and "." not in parts[-1]:
            files[parts[:-1] if parts[-1] in ("mod", "lib", "main") else parts] = file
    sources = {module: read(file, module, set(files)) for module, file in files.items()}
    graphs: dict[Module, dict[str, set[str]]] = {}
    for module, source in sources.items():
        for target in {home(path, sources) for path in source.imports}:
            if target is None or target == module:
                continue
            depth = max(n for n in range(len(module) + 1) if module[:n] == target[:n])
            one, other = ((*it, "mod.rs")[depth] for it in (module, target))
            graphs.setdefault(module[:depth], {}).setdefault(other, set()).add(one)
    for folder, graph in sorted(graphs.items()):
        try:
            graphlib.TopologicalSorter(graph).prepare()
        except graphlib.CycleError as error:
            yield f"{src.joinpath(*folder)}: {' -> '.join(reversed(error.args[1]))}"


def main() -> int:
    crates = [Path(it) for it in sys.argv[1:]] or Path(__file__).parent.parent.glob("crates/*")
    found = [circle for crate in sorted(crates) for circle in circles(crate / "src")]
    for circle in found:
        print(f"import circle in {circle}", file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
