"""The command and the input files of a run, with a point's values in place of `{name}`."""

import difflib
import json
import os
import re
import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from gpserve.cli.driver.templates import read_templates, within_a_run
from gpserve.client.runners import Point
from gpserve.errors import InvalidError
from gpserve.formats.tables.names import FIDELITY
from gpserve.schemas.rows import quoted
from gpserve.schemas.surrogates import Definition

INPUTS = "inputs.json"

_PLACES = ("here", "folder", "run")  # placeholders of the command alone
_FORMAT = r"(?::([<>]?[+ ]?\d*(?:\.\d+)?[deEfgGs]))?"
_BRACED_WORD = re.compile(r"\$?\{( *[^\W\d][\w. -]*)(?::[\w.<>+%]+)?\}")
_SHELL, _SHELL_SIGNS = re.compile(r"(ba|da|k|z|t?c|fi)?sh"), re.compile(r"""[&|<>^%!"'`$;\\\r\n]""")


class Program:
    def __init__(
        self,
        definition: Definition,
        command: Sequence[str],
        templates: Sequence[str] = (),
        results: str | None = None,
        literal: Collection[str] = (),
    ) -> None:
        """Paths are taken from the current folder. Whatever can be seen to be wrong is refused."""
        self._definition, self.results = definition, results
        self._names = list(definition.input_names)
        self._names += [FIDELITY] if definition.fidelities and FIDELITY not in self._names else []
        known = "|".join(map(re.escape, [*self._names, *_PLACES]))
        self._placeholder = re.compile(rf"(?<!\$)\{{({known}){_FORMAT}\}}")
        self._templates = [each for given in templates for each in read_templates(given)]
        self._filled_in = [k for k in self._templates if self._placeholder.search(k.text)]
        self._own = {Path(INPUTS), within_a_run(results or INPUTS, "The file of results")}
        self._own |= {each.target for each in self._templates}  # files that each run has
        self.command = [self._find(command[0]), *map(self._anchored, command[1:])]
        words = zip(command[1:], self.command[1:], strict=True)
        self._shared = {word: _changed_at(Path(path)) for word, path in words if word != path}
        texts = [*command, *(each.text for each in self._filled_in)]
        self._formats = {found for text in texts for found in self._placeholder.findall(text)}
        self.unused = [name for name in self._names if name not in dict(self._formats)]
        self._check_spelling(command, literal)
        self._check_values()

    def as_written(self, point: Point) -> Point:
        """A format may round a value. The point that is stored must be the one that was run."""
        values = self._values(point)
        for name, form in sorted(self._formats):
            if isinstance(values.get(name), float):
                values[name] = float(format(values[name], form))
        return replace(point, x=np.array([values[k] for k in self._definition.input_names], object))

    def prepare(self, point: Point, folder: Path) -> list[str]:
        """Write a run's input files, and return its command."""
        values = self._values(point)
        (folder / INPUTS).write_text(json.dumps(values, indent=1), encoding="utf-8")
        for each in self._templates:
            (target := folder / each.target).parent.mkdir(parents=True, exist_ok=True)
            if each.source.is_dir():
                target.mkdir(exist_ok=True)
                continue
            if each in self._filled_in:
                target.write_bytes(self._filled(each.text, values).encode(each.encoding))
            else:  # with its time, which tells `make` and `is_untouched` that it is old
                shutil.copy2(each.source, target)
            target.chmod(each.source.stat().st_mode | 0o200)
        places = dict(zip(_PLACES, (str(Path.cwd()), str(folder), point.id), strict=True))
        program, *arguments = (self._filled(each, places | values) for each in self.command)
        return [str(folder / program), *arguments]

    def is_untouched(self, folder: Path, name: str) -> bool:
        """Whether a run's file is still the copy of a template, such as the result of a trial."""
        times = {_changed_at(k.source) for k in self._templates if k.target == Path(name)}
        return _changed_at(folder / name) in times - {None}

    def newly_changed(self) -> list[str]:
        """Arguments that were taken for files to read, and have been written. Each is told once."""
        changed = [k for k, then in self._shared.items() if _changed_at(Path(k)) != then]
        self._shared = {k: then for k, then in self._shared.items() if k not in changed}
        return changed

    def _values(self, point: Point) -> dict[str, Any]:
        kinds = {"continuous": float, "integer": int, "categorical": str}
        cells = zip(self._definition.inputs, point.x, strict=True)
        values = {each.name: kinds[each.type](cell) for each, cell in cells}
        return values if point.fidelity is None else {FIDELITY: point.fidelity} | values

    def _filled(self, text: str, values: Mapping[str, Any]) -> str:
        return self._placeholder.sub(
            lambda at: format(values[at[1]], at[2] or "") if at[1] in values else at[0], text
        )

    def _find(self, program: str) -> str:
        if Path(program) in self._own:
            return program
        program = self._filled(program, {"here": str(Path.cwd())})
        if found := shutil.which(program) or shutil.which(str(Path(program).absolute())):
            return str(Path(found).absolute())  # not resolved: a venv's Python is a link
        if os.path.isfile(program):  # noqa: PTH113, as that raises if the name is too long
            raise InvalidError(
                f"{program} is not executable. Make it so, or put its interpreter before it."
            )
        raise InvalidError(
            f"There is no program {program!r}, here or on the PATH. No shell reads the command, "
            "so give each argument as a word of its own."
        )

    def _anchored(self, word: str) -> str:
        """A file that is here, such as the script of `python solve.py`, by its whole path."""
        is_here = os.path.isfile(word) and Path(word) not in self._own  # noqa: PTH113
        return str(Path(word).absolute()) if is_here else word

    def _check_spelling(self, command: Sequence[str], literal: Collection[str]) -> None:
        """Other braces are the deck's own, unless they look like a placeholder or one is missed."""
        texts = [("The command", word) for word in command]
        texts += [(str(each.source), each.text) for each in self._templates]
        names = {name.casefold(): name for name in self._names}
        for where, text in texts:
            for found in _BRACED_WORD.finditer(text):
                whole, word = found[0], found[1].strip()
                is_the_shells = whole.startswith("$") and word not in self.unused
                if is_the_shells or self._placeholder.fullmatch(whole) or word in literal:
                    continue
                alike = difflib.get_close_matches(word.casefold(), names, 1, 0.75)
                if alike or (" " not in word and (self.unused or text == whole)):
                    meant = [names[k] for k in alike] or self.unused or self._names
                    raise InvalidError(
                        f"{where} has {whole}, which is no placeholder. Is it meant for "
                        f"{quoted(meant)}? Write {{{meant[0]}}} or, with a format, "
                        f"{{{meant[0]}:12.5e}}. If it is to stay, give --literal {word!r}."
                    )
        if FIDELITY in self.unused and self.unused != self._names and self._definition.fidelities:
            raise InvalidError("The program must be told each run's fidelity, with {fidelity}.")

    def _check_values(self) -> None:
        examples: dict[str, Sequence[Any]] = {FIDELITY: self._definition.fidelities or [""]}
        for each in self._definition.inputs:
            examples[each.name] = each.levels or [0 if each.type == "integer" else 0.0]
        texts, scripts = [(word, "utf-8") for word in self.command], _read_by_a_shell(self.command)
        for text, encoding in texts + [(k.text, k.encoding) for k in self._filled_in]:
            for name, form in set(self._placeholder.findall(text)):
                for value in examples.get(name, ()):
                    try:
                        format(value, form).encode(encoding)
                    except ValueError as error:
                        raise InvalidError(f"{name!r} cannot be written so: {error}.") from error
                    if text in scripts and _SHELL_SIGNS.search(str(value)):
                        raise InvalidError(
                            f"A shell would take {value!r} for part of its command. Give "
                            f"{{{name}}} to a program that is no batch file, as a word of its own."
                        )


def _changed_at(path: Path) -> int | None:
    with suppress(OSError):
        return path.stat().st_mtime_ns
    return None


def _read_by_a_shell(command: Sequence[str]) -> Sequence[str]:
    """The script of `sh -c`, or a batch file's arguments, which Windows hands to cmd.exe."""
    if command[0].lower().endswith((".bat", ".cmd")):
        return command
    shell = dropwhile(lambda word: not _SHELL.fullmatch(Path(word).name), command)
    return [word for flag, word in pairwise(shell) if re.fullmatch(r"-[a-z]*c", flag)][:1]
