"""Choose a field's encoding, by how well a quick model under each predicts held-out runs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpserve_engine.arrays import Floats, Indices
from gpserve_engine.data.field_runs import FieldRuns
from gpserve_engine.data.lattice import Lattice
from gpserve_engine.fitting.fields.aligning import promising_warpings
from gpserve_engine.fitting.fields.assembly import Reduction
from gpserve_engine.fitting.fields.forms import Encoded, FieldForm
from gpserve_engine.fitting.fields.guides import sketched
from gpserve_engine.fitting.options import FitOptions
from gpserve_engine.gp.transforms import ShiftedLog, TransformName

MOST_RUNS, MOST_VALUES = 200, 2_500  # that encodings are compared on
ENOUGH_DEAR_RUNS = 15
FEWEST_RUNS = 6
CONTROL_HANDICAP = 0.1  # in log error; each control has a kernel of its own, which flatters
LOG_HANDICAP = 0.05
EXACT = 1e-5  # of the field's std


@dataclass(frozen=True)
class Trial:
    form: FieldForm
    error: float  # the root mean square over held-out runs, in the field's std
    loss: float


@dataclass(frozen=True)
class Audition:
    """Some runs of one fidelity, at some of their values."""

    every: FieldRuns  # of all fidelities, stacked, at those values
    rows: Indices  # those of them that are tried
    lattice: Lattice
    options: FitOptions

    def trial(self, form: FieldForm) -> Trial:
        runs, own = self.every.take(self.rows), form
        if form.warping:
            moves = form.warping.displacements[self.rows]
            own = replace(form, warping=replace(form.warping, displacements=moves))
        reduction = Reduction.of(Encoded.of(runs, self.lattice, own), self.options)
        controls = reduction.encoded.controls
        field = reduction.field(
            [sketched(controls.part(slice(j, j + 1)), self.options) for j in range(controls.size)],
            reduction.rough.groups(np.arange(len(reduction.modes))),
        )
        unit = field.encoding.unit
        spread = np.sqrt(np.var(runs.y / unit, axis=0).mean()) or 1.0
        errors = (runs.y - field.leave_one_out(runs).mean) / unit / spread
        by_run = np.sqrt(np.mean(errors**2, axis=1)) + 1e-16
        error = float(np.sqrt(np.mean(by_run**2)))
        handicap = CONTROL_HANDICAP * controls.size + LOG_HANDICAP * (form.transform != "none")
        # The few worst runs are down to luck, so each run's error counts as well as its square.
        return Trial(form, error, float(np.log(by_run.mean() * error) / 2 + handicap))


def try_forms(runs: FieldRuns, lattice: Lattice, options: FitOptions) -> list[Trial]:
    """The first is the plain form. Then come logs and an amplitude, and then alignments."""
    stacked, given = runs.stacked(), options.output_transform
    columns, coarse = lattice.thinned(MOST_VALUES)
    audition = Audition(stacked.part(columns), _rows(runs), coarse, options)
    plain = FieldForm("none" if given == "auto" else given)
    trials = [audition.trial(plain)]
    if len(audition.rows) < FEWEST_RUNS or options.is_textbook or trials[0].error <= EXACT:
        return trials
    sizes = np.linalg.norm(stacked.y, axis=1)
    can_scale = 1e-9 * sizes.max() < sizes.min() < sizes.max() / 1.2

    def try_amplitude(form: FieldForm) -> None:
        if can_scale and form.transform == "none":
            trials.append(audition.trial(replace(form, has_amplitude=True)))

    if given == "auto":
        trials += (audition.trial(FieldForm(each)) for each in _logs(stacked.y))
    try_amplitude(plain)
    for transform in dict.fromkeys([plain.transform, best_of(trials).form.transform]):
        seen = Encoded.of(audition.every, coarse, FieldForm(transform)).templates.y
        warpings = promising_warpings(seen, coarse)
        trials += (audition.trial(FieldForm(transform, each)) for each in warpings)
    if (best := best_of(trials).form).warping:
        try_amplitude(best)
    return trials


def best_of(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda each: each.loss)


def _rows(runs: FieldRuns) -> Indices:
    """Among the stacked runs, some of the dearest; or if they are few, of the fullest fidelity."""
    counts = [len(each) for each in runs.levels]
    is_enough = len(runs) >= min(ENOUGH_DEAR_RUNS, max(counts))
    level = len(runs.cheaper) if is_enough else counts.index(max(counts))
    chosen = np.random.default_rng(0).permutation(counts[level])[:MOST_RUNS]
    return np.sort(chosen + sum(counts[:level]))


def _logs(y: Floats) -> Iterator[TransformName]:
    """For values of one sign: as plain a log as they allow, and if they come near 0, a mild one."""
    sign = 1 if y.max() > 0 else -1
    least, most = np.sort(sign * np.array([y.min(), y.max()]))
    if least < 0 or most < 1.05 * least:
        return
    yield ShiftedLog(0.0 if least > 1e-12 * most else -sign * 1e-6 * most)
    if least < (typical := np.abs(y).mean()) / 10:
        yield ShiftedLog(-sign * typical / 2)
