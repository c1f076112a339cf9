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
ENOUGH_DEAR_RUNS = 15  # to compare them on; with fewer, the fullest fidelity stands in
FEWEST_RUNS = 6
CONTROL_HANDICAP = 0.1  # in log error; each control has a kernel of its own, which flatters
LOG_HANDICAP = 0.05
EXACT = 1e-5  # of the field's std


@dataclass(frozen=True)
class Trial:
    form: FieldForm
    errors: Floats  # (n, values) of held-out runs
    stds: Floats
    loss: float

    @property
    def error(self) -> float:
        return float(np.sqrt(np.mean(self.errors**2)))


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
        held = field.leave_one_out(runs)
        errors = (runs.y - held.mean) / field.encoding.unit
        # The few worst runs are down to luck, so each run's error counts as well as its square.
        by_run = np.sqrt(np.mean(errors**2, axis=1)) + 1e-16
        loss = np.log(by_run.mean() * np.sqrt(np.mean(by_run**2))) / 2
        loss += CONTROL_HANDICAP * field.encoding.controls + LOG_HANDICAP * (
            form.transform != "none"
        )
        return Trial(form, errors * field.encoding.unit, held.std, float(loss))


def try_forms(runs: FieldRuns, lattice: Lattice, options: FitOptions) -> list[Trial]:
    """The first is the plain form. Each later one changes one thing about the best before it."""
    stacked = runs.stacked()
    columns, coarse = lattice.thinned(MOST_VALUES)
    every = stacked.part(columns)
    audition = Audition(every, _rows(runs), coarse, options)
    given = options.output_transform
    trials = [audition.trial(FieldForm("none" if given == "auto" else given))]
    if len(trials[0].errors) < FEWEST_RUNS or options.is_textbook:
        return trials
    if trials[0].error <= EXACT * np.sqrt(every.y.var(axis=0).mean()):
        return trials
    plain = trials[0].form
    logs = [replace(plain, transform=each) for each in _logs(stacked.y) if given == "auto"]
    trials += map(audition.trial, logs)
    sizes = np.linalg.norm(stacked.y, axis=1)
    can_scale = (
        plain.transform == "none"
        and sizes.min() > 1e-9 * sizes.max()
        and sizes.max() > 1.2 * sizes.min()
    )
    if can_scale:
        trials.append(audition.trial(replace(plain, has_amplitude=True)))
    unaligned = list(trials)
    for base in {best_of(unaligned).form.transform, plain.transform}:
        seen = Encoded.of(every, coarse, FieldForm(base)).templates.y
        for warping in promising_warpings(seen, coarse):
            trials.append(audition.trial(FieldForm(base, warping)))
    if (best := best_of(trials).form).warping and best.transform == "none" and can_scale:
        trials.append(audition.trial(replace(best, has_amplitude=True)))
    return trials


def best_of(trials: list[Trial]) -> Trial:
    return min(trials, key=lambda each: each.loss)


def _rows(runs: FieldRuns) -> Indices:
    counts = np.array([len(each) for each in runs.levels])
    level = (
        len(counts) - 1 if counts[-1] >= min(ENOUGH_DEAR_RUNS, counts.max()) else counts.argmax()
    )
    chosen = np.random.default_rng(0).permutation(counts[level])[:MOST_RUNS]
    return np.sort(chosen) + int(counts[:level].sum())


def _logs(y: Floats) -> Iterator[TransformName]:
    """For values of one sign: as plain a log as they allow, and if they come near 0, a mild one."""
    sign = 1 if y.max() > 0 else -1
    least, most = np.sort(sign * np.array([y.min(), y.max()]))
    if least < 0 or most < 1.05 * least:
        return
    yield ShiftedLog(0.0 if least > 1e-12 * most else -sign * 1e-6 * most)
    if least < (typical := np.abs(y).mean()) / 10:
        yield ShiftedLog(-sign * typical / 2)
