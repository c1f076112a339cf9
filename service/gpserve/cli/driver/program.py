"""The command and the input files of a run, with a point's values in place of `{name}`."""

import codecs
import difflib
import json
import os
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gpserve.client.runners import Point
from gpserve.errors import InvalidError
from gpserve.formats.tables.names import FIDELITY
from gpserve.schemas.rows import quoted
from gpserve.schemas.surrogates import Definition

INPUTS = "inputs.json"

_PLACES = ("here", "folder", "run")  # placeholders of the command alone
_FORMAT = r"(?::([<>]?[+ ]?\d*(?:\.\d+)?[deEfgGs]))?"
_BRACED_WORD = re.compile(r"\$?\{( *[^\W\d][\w. -]*)(?::[\w.<>+%]+)?\}")
_WIDE_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Template:
    source: Path
    target: Path  # within a run's folder
    text: str | None  # None if it is binary
    encoding: str

    @classmethod
    def read(cls, source: Path, target: Path) -> "Template":
        """In an encoding that gives the same bytes back, which Latin-1 does for any."""
        content = source.read_bytes()
        encoding = _WIDE_ENCODINGS.get(content[:2], "utf-8")
        try:
            text = content.decode(encoding)
        except UnicodeDecodeError:
            text, encoding = content.decode("latin-1"), "latin-1"
        return cls(source, target, None if "\0" in text else text, encoding)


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
        self._templates = [each for given in templates for each in _read_templates(given)]
        self.command = [self._find(command[0]), *map(self._anchored, command[1:])]
        texts = [*command, *(each.text or "" for each in self._templates)]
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
            if each.text is None:
                shutil.copyfile(each.source, target)
            else:
                target.write_bytes(self._filled(each.text, values).encode(each.encoding))
            target.chmod(each.source.stat().st_mode | 0o200)
        places = dict(zip(_PLACES, (str(Path.cwd()), str(folder), point.id), strict=True))
        program, *arguments = (self._filled(each, places | values) for each in self.command)
        return [str(folder / program), *arguments]

    def _values(self, point: Point) -> dict[str, Any]:
        kinds = {"continuous": float, "integer": int, "categorical": str}
        cells = zip(self._definition.inputs, point.x, strict=True)
        values = {each.name: kinds[each.type](cell) for each, cell in cells}
        return values if point.fidelity is None else {FIDELITY: point.fidelity} | values

    def _filled(self, text: str, values: Mapping[str, Any]) -> str:
        return self._placeholder.sub(
            lambda at: format(values[at[1]], at[2] or "") if at[1] in values else at[0], text
        )

    def _is_in_folder(self, word: str) -> bool:
        """Whether each run has its own file of this name."""
        own = [Path(INPUTS), Path(self.results or INPUTS), *(k.target for k in self._templates)]
        return Path(word) in own

    def _find(self, program: str) -> str:
        if self._is_in_folder(program):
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
        is_here = os.path.isfile(word) and not self._is_in_folder(word)  # noqa: PTH113
        return str(Path(word).absolute()) if is_here else word

    def _check_spelling(self, command: Sequence[str], literal: Collection[str]) -> None:
        """Other braces are the deck's own, unless they look like a placeholder or one is missed."""
        texts = [("The command", word) for word in command]
        texts += [(str(each.source), each.text or "") for each in self._templates]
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
        texts = [(word, "utf-8") for word in self.command if self._placeholder.search(word)]
        # Windows hands such a file's arguments to cmd.exe, whatever it is asked.
        is_batch_file = self.command[0].lower().endswith((".bat", ".cmd"))
        for text, encoding in texts + [(k.text or "", k.encoding) for k in self._templates]:
            for name, form in set(self._placeholder.findall(text)):
                for value in examples.get(name, ()):
                    try:
                        written = format(value, form).encode(encoding)
                    except ValueError as error:
                        raise InvalidError(f"{name!r} cannot be written so: {error}.") from error
                    if (
                        is_batch_file
                        and text in self.command
                        and re.search(rb'[&|<>^%!"\r\n]', written)
                    ):
                        raise InvalidError(
                            f"A batch file would take {value!r} for a command. Use a template."
                        )


def _read_templates(given: str) -> Iterator[Template]:
    """FILE, FILE=TARGET, or a folder, whose contents go to the same places in a run's folder."""
    source, target = Path(given), None
    if not source.exists() and "=" in given:
        source, target = map(Path, given.rsplit("=", 1))
        if target.anchor or ".." in target.parts:
            raise InvalidError(
                f"A template's target must lie in the run's folder, unlike {target}."
            )
    if source.is_dir():
        for each in sorted(filter(Path.is_file, source.rglob("*"))):
            yield Template.read(each, (target or Path()) / each.relative_to(source))
    else:
        name = re.sub(r"(?<=.)\.(template|tmpl|tpl)$", "", source.name)
        yield Template.read(source, target or Path(name))
