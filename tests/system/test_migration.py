"""Migration 0002, on the rows of a 0.1.0 database, in SQLite and in PostgreSQL."""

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
from gpserve.jobs.runner import Runner
from gpserve.settings import Settings
from gpserve.storage import model_format, tables
from gpserve.storage.database import Database
from gpserve.storage.jobs import Job
from gpserve.storage.migrate import migrate

QUEUED = Path(__file__).with_name("fixtures") / "0.1.0" / "queued.db"


@pytest.fixture
def old(database, tmp_path):
    """A database of each kind with schema 0001, and the rows of `QUEUED`."""
    config = Config()
    config.set_main_option("script_location", str(Path(storage.__file__).with_name("migrations")))
    source = Database(f"sqlite:///{shutil.copy(QUEUED, tmp_path)}")
    with closing(source), closing(Database(database)) as target:
        with source.read() as reading, target.write() as writing:
            config.attributes["connection"] = writing
            command.upgrade(config, "0001")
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
    Runner(old, Settings(job_niceness=0), threading.Event()).run(job)

    drawn = json.loads(column(old, analyses.c.id, analyses.c.content)[job.id])
    assert len(drawn["ids"]) == len(drawn["mean"]) == drawn["count"] == 20
