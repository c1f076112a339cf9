"""The migrations that convert what is stored, in SQLite and in PostgreSQL."""

import io
import json
import shutil
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from gpserve import storage, tasks
from gpserve.errors import InvalidError
from gpserve.jobs.crew import Capacity
from gpserve.jobs.queue import Queue
from gpserve.jobs.runner import Runner
from gpserve.schemas.surrogates import Definition
from gpserve.settings import Settings
from gpserve.storage import evaluations, model_format, surrogates, tables
from gpserve.storage.database import Database
from gpserve.storage.jobs import Job
from gpserve.storage.migrate import migrate

QUEUED = Path(__file__).with_name("fixtures") / "0.1.0" / "queued.db"


def upgrade(connection, revision):
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(Path(storage.__file__).with_name("migrations")))
    command.upgrade(config, revision)


@pytest.fixture
def old(database, tmp_path):
    """A database of each kind with schema 0001, and the rows of `QUEUED`."""
    source = Database(f"sqlite:///{shutil.copy(QUEUED, tmp_path)}")
    with closing(source), closing(Database(database)) as target:
        with source.read() as reading, target.write() as writing:
            upgrade(writing, "0001")
            for name in ("surrogates", "evaluations", "fits", "models", "analyses"):
                table = sa.Table(name, sa.MetaData(), autoload_with=writing)
                rows = reading.execute(sa.select(table)).mappings()
                writing.execute(sa.insert(table), list(map(dict, rows)))
        yield target


def column(database, key, value):
    with database.read() as connection:
        return dict(connection.execute(sa.select(key, value)).all())


def models(database):
    return column(database, tables.models.c.fit_id, tables.models.c.content)


def as_format_1(content):
    """Undo the conversion, with ordinary tools."""
    with np.load(io.BytesIO(content)) as file:
        data = json.loads(
            file["model.json"],
            object_hook=lambda part: file[part["$array"]].tolist() if "$array" in part else part,
        )
    assert data["version"] == 2
    x, outputs = dict(zip(data["ids"], data["x"], strict=True)), {}
    for output in data["outputs"]:
        state = output["state"]
        assert state.pop("kind") == "blend"
        shared = {"x": [x[each] for each in state["ids"]], "input_names": data["inputs"]}
        outputs[output["name"]] = {"version": 1, **state, **shared}
    return {"version": 1, "inputs": data["inputs"], "outputs": outputs}


def test_every_number_of_every_model_is_kept(old):
    before = {fit: json.loads(content) for fit, content in models(old).items()}

    migrate(old)

    assert {fit: as_format_1(content) for fit, content in models(old).items()} == before
    assert len(before) == 2


@pytest.mark.parametrize(
    "spoil",
    [lambda content: content[:500], lambda content: content.replace(b'"weights"', b'"w"')],
    ids=["cut off", "no weights"],
)
def test_a_damaged_model_is_left_as_it_is_and_the_others_are_converted(old, spoil):
    damaged = spoil(models(old)[1])
    with old.write() as connection:
        connection.execute(sa.update(tables.models).filter_by(fit_id=1).values(content=damaged))

    migrate(old)

    assert models(old)[1] == damaged
    with pytest.raises(InvalidError, match="damaged"):
        model_format.decode(damaged)
    assert model_format.decode(models(old)[2]).output_names == ("stress", "noisy", "constant")


def test_kept_results_stay_and_every_task_has_its_new_name(old):
    analyses = tables.analyses.c
    before = column(old, analyses.id, analyses.content)

    migrate(old)

    tasks.load_all()
    names = set(column(old, analyses.id, analyses.task).values())
    assert len(names) == 19
    assert names <= tasks.TASKS.keys()
    assert column(old, analyses.id, analyses.content) == before


def test_a_figure_that_was_being_drawn_is_drawn_again(old):
    analyses = tables.analyses
    with old.write() as connection:
        drawing = sa.update(analyses).filter_by(task="figures:predictions", state="queued")
        claimed = drawing.values(state="running", claim="gone").returning(analyses.c.id)
        job = Job("analyses", connection.execute(claimed).scalar_one())

    migrate(old)
    settings = Settings(job_niceness=0)
    Runner(old, Queue(old, settings), settings, Capacity(1, 0), threading.Event()).run(job)

    drawn = json.loads(column(old, analyses.c.id, analyses.c.content)[job.id])
    assert len(drawn["ids"]) == len(drawn["mean"]) == drawn["count"] == 20


def row_of_schema_4(row_id, rng):
    """Only some blocks have any noise, gradients, labels or withdrawn rows."""
    a, b, c = rng.standard_normal(3).tolist()
    is_odd = row_id > 4_100 and row_id % 3 == 0
    return {
        "id": row_id,
        "split": "train" if row_id % 7 else "test",
        "added_in": 1 + row_id // 1_000,
        "withdrawn_in": 6 if is_odd and row_id % 2 else None,
        "restored_as": 4_200 if row_id == 4_101 else None,
        "x": [a, 5e-324],
        "y": [b, None if is_odd else c],
        "y_std": [None, abs(c) if row_id % 2 else None] if is_odd else None,
        "fidelity": row_id % 2,
        "gradients": [[a, None], [None, None]] if is_odd else None,
        "label": f"\0{row_id}" if is_odd else None,
        "created_at": 1e9 + row_id,
    }


def test_every_run_is_kept_when_rows_become_blocks(database):
    rng, declared = np.random.default_rng(0), [{"name": name} for name in "abpq"]
    rows = [row_of_schema_4(row_id, rng) for row_id in range(1, 4_201)]
    definition = {"inputs": declared[:2], "outputs": declared[2:], "fidelities": ["low", "high"]}
    with closing(Database(database)) as opened:
        with opened.write() as connection:
            upgrade(connection, "0004")
            for name in ("empty", "full"):
                surrogates.insert(connection, Definition(name=name, **definition))
            owner = surrogates.get(connection, "full")
            table = sa.Table("evaluations", sa.MetaData(), autoload_with=connection)
            connection.execute(sa.insert(table).values(surrogate_id=owner.id), rows)

        migrate(opened)

        with opened.read() as connection:
            found = evaluations.describe(connection, owner, np.arange(1, 4_201), ())
            counts = surrogates.describe(connection, owner.id).evaluations
            seen = evaluations.Selection(owner, "train", revision=4).ids(connection)
    same = ("id", "split", "restored_as", "x", "y", "y_std", "gradients", "label")
    for row, run in zip(rows, found, strict=True):
        assert [getattr(run, part) for part in same] == [row[part] for part in same]
        assert run.fidelity == definition["fidelities"][row["fidelity"]]
        assert run.withdrawn == bool(row["withdrawn_in"])
        assert run.created_at.timestamp() == row["created_at"]
    assert counts.train == sum(row["split"] == "train" and not row["withdrawn_in"] for row in rows)
    assert seen.tolist() == [row_id for row_id in range(1, 4_000) if row_id % 7]
