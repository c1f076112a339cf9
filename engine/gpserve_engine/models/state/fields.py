"""The state of a field, apart from its runs and the guides of its bands."""

from dataclasses import asdict
from math import prod

import numpy as np

from gpserve_engine.data.lattice import Lattice
from gpserve_engine.models.alignment import CUBIC, Alignment, Warp
from gpserve_engine.models.band import Band, can_be_followed
from gpserve_engine.models.emulator import Emulator
from gpserve_engine.models.encoding import Encoding
from gpserve_engine.models.field import Field
from gpserve_engine.models.state.components import read_transform
from gpserve_engine.models.state.reading import State, read_array, read_indices, read_list, require

# More than any fit gives.
MOST_BANDS = 64
MOST_AXES = 8
MOST_NODES = 2_000_000  # of a template that is warped along some of its axes


def write_field(field: Field) -> State:
    encoding, alignment = field.encoding, field.encoding.alignment
    return {
        "unit": encoding.unit,
        "transform": asdict(encoding.transform),
        "has_amplitude": encoding.has_amplitude,
        "alignment": alignment and _write_alignment(alignment),
        "followers": [np.ascontiguousarray(each.followers) for each in field.bands],
        "band_weights": field.band_weights,
        "centre": field.centre,
        "modes": field.modes,
        "truncation": field.truncation,
        "noise": field.noise,
        "std_factor": field.std_factor,
    }


def read_field(state: State, guides: list[Emulator], common: State) -> Field:
    width, aligned = len(state["centre"]), state["alignment"]
    encoding = Encoding(
        unit=float(read_array(state, "unit", above=0, below=1e101)),
        transform=read_transform(state["transform"]),
        alignment=None if aligned is None else _read_alignment(aligned, width),
        has_amplitude=bool(state["has_amplitude"]),
    )
    pairs = zip(guides, read_list(state, "followers"), strict=True)
    bands, controls = tuple(_read_band(*each) for each in pairs), encoding.controls
    require(width > 0 and len(bands) > controls == sum(map(len, bands[:controls])), "followers")
    return Field(
        encoding=encoding,
        bands=bands,
        band_weights=read_array(state, "band_weights", len(bands), above=-1e-300),
        centre=read_array(state, "centre", width),
        modes=read_array(state, "modes", sum(map(len, bands[controls:])), width),
        truncation=read_array(state, "truncation", width, above=-1e-300),
        noise=read_array(state, "noise", width, above=-1e-300),
        std_factor=float(read_array(state, "std_factor", above=0, below=1e6)),
        **common,
    )


def _read_band(guide: Emulator, followers: object) -> Band:
    shape = len(guide.runs), np.shape(np.asarray(followers))[1]
    require(not shape[1] or can_be_followed(guide), "followers")
    return Band(guide, read_array({"followers": followers}, "followers", *shape))


def _write_alignment(alignment: Alignment) -> State:
    return {
        "lattice": list(alignment.lattice.shape),
        "order": alignment.lattice.order.astype(np.int64),
        "shape": list(alignment.shape),
        "warps": [asdict(each) for each in alignment.warps],
        "target": np.ascontiguousarray(alignment.target),
    }


def _read_alignment(state: State, width: int) -> Alignment:
    axes, size = len(state["lattice"]), len(state["order"])
    require(0 < axes <= MOST_AXES and 0 < len(state["warps"]) <= axes, "alignment")
    lattice, shape = (
        tuple(read_indices(state, each, axes, least=1, below=MOST_NODES).tolist())
        for each in ("lattice", "shape")
    )
    order = read_indices(state, "order", size, below=size)
    require(prod(lattice) == size == len(np.unique(order)) and prod(shape) == width, "alignment")
    require(prod(map(max, lattice, shape)) <= MOST_NODES, "alignment")
    warps = tuple(_read_warp(each, axes) for each in read_list(state, "warps"))
    target, warped = (
        read_array(state, "target", *np.shape(state["target"])),
        {w.axis for w in warps},
    )
    require(len(warped) == len(warps), "warps")
    for axis, counts in enumerate(zip(lattice, shape, target.shape, strict=True)):
        require(min(counts) >= CUBIC if axis in warped else len(set(counts)) == 1, "alignment")
    return Alignment(Lattice(lattice, order), warps, shape, target)


def _read_warp(state: State, axes: int) -> Warp:
    lower = float(read_array(state, "lower", above=-100))
    first, last = read_array(state, "end_rates", 2, above=-1e-300, below=1e9).tolist()
    least, most = read_array(state, "trusted", 2, above=-100, below=100).tolist()
    require(state["shifts"] is True or state["stretches"] is True, "warps")
    return Warp(
        axis=int(read_indices(state, "axis", below=axes)),
        shifts=bool(state["shifts"]),
        stretches=bool(state["stretches"]),
        anchor=float(read_array(state, "anchor", above=-1, below=2)),
        lower=lower,
        upper=float(read_array(state, "upper", above=lower + 1e-3, below=100)),
        trusted=(least, most),
        rate=float(read_array(state, "rate", above=-1e-300, below=1e9)),
        end_rates=(first, last),
    )
