"""The state of a `Multifidelity`, apart from its runs and the models that it is made of."""

from dataclasses import asdict, fields

import numpy as np

from gpserve_engine.data.runs import Runs
from gpserve_engine.gp.correction import Sites, Terms
from gpserve_engine.gp.kernels import FAR
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.fidelities.coordinates import Coordinates
from gpserve_engine.models.fidelities.link import Form, Link, Scale
from gpserve_engine.models.fidelities.model import Multifidelity
from gpserve_engine.models.fidelities.source import Source
from gpserve_engine.models.state.components import read_transform
from gpserve_engine.models.state.reading import State, read_array, read_indices, read_list, require

MOST_SAMPLES = 256  # more than any fit gives


def write_multifidelity(model: Multifidelity) -> State:
    coordinates = model.coordinates
    return {
        "level": model.source.level,
        "ignored": model.source.ignored.astype(float),
        "input_transforms": [asdict(each) for each in coordinates.transforms],
        "centre": coordinates.centre,
        "widths": coordinates.widths,
        "rates": coordinates.rates,
        "links": [_write_link(each) for each in model.links],
        "share_alone": model.share_alone,
        "inflation": model.inflation,
    }


def _write_link(link: Link) -> State:
    _, cheap, error = link.correction.sites
    terms = vars(link.correction.terms)
    return asdict(link.form) | {"log_weights": link.log_weights, "u": cheap, "error": error} | terms


def read_multifidelity(
    state: State, cheap: Emulator, alone: Emulator | None, common: State
) -> Multifidelity:
    runs, d = common["runs"], common["runs"].x.shape[1]
    require(len(state["input_transforms"]) == d, "input_transforms")
    coordinates = Coordinates(
        runs.types,
        tuple(map(read_transform, state["input_transforms"])),
        read_array(state, "centre", d),
        read_array(state, "widths", d, above=0),
        read_array(state, "rates", d, above=0, below=1e30),
    )
    stored = read_list(state, "links")
    require(0 < sum(len(each["log_weights"]) for each in stored) <= MOST_SAMPLES, "links")
    links = tuple(_read_link(each, runs, coordinates) for each in stored)
    require(abs(sum(each.weight for each in links) - 1) < 1e-9, "log_weights")
    return Multifidelity(
        source=Source(cheap, int(state["level"]), read_indices(state, "ignored", d, below=2) > 0),
        coordinates=coordinates,
        links=links,
        alone=alone,
        share_alone=float(read_array(state, "share_alone", above=-1e-300, below=1)),
        inflation=float(read_array(state, "inflation", above=0, below=1e50)),
        **common,
    )


def _read_link(state: State, runs: Runs, coordinates: Coordinates) -> Link:
    p, columns = max(len(state["log_weights"]), 1), len(coordinates.owners)
    widths = {each.name: 1 for each in fields(Terms)} | {"linear": columns, "rates": columns}
    terms = {
        k: read_array(state, k, p, each, above=-1e-300, below=1e100) for k, each in widths.items()
    }
    require(state["base"] in (0, 1) and bool(np.all(terms["offset"] > 0)), "links")
    u = read_array(state, "u", len(runs), above=-2 * FAR, below=2 * FAR)
    error = read_array(state, "error", len(runs), above=-1e-300, below=2 * FAR)
    form = Form(_read_scale(state["cheap"]), _read_scale(state["dear"]), float(state["base"]))
    log_weights = read_array(state, "log_weights", p, below=1)
    return Link.of(form, Terms(**terms), log_weights, runs, Sites(coordinates.at(runs.x), u, error))


def _read_scale(state: State) -> Scale:
    centre, unit = float(read_array(state, "centre")), float(read_array(state, "unit", above=0))
    return Scale(read_transform(state["transform"]), centre, unit)
