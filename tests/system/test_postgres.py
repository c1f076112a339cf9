"""PostgreSQL as others run it: shared, pooled, replicated, or in an old encoding."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from gpserve.runtime.node import open_node
from gpserve.settings import Settings
from gpserve.storage.database import Database
from gpserve.storage.migrate import VERSION_TABLE
from harness import add, beam_rows, create, fit, problem
from harness.postgres import free_port

X, Y = beam_rows(count=10)


def test_services_in_two_schemas_keep_their_jobs_apart(start, postgres_database):
    with psycopg.connect(postgres_database) as connection:
        connection.execute("CREATE ROLE tenant LOGIN; CREATE SCHEMA other AUTHORIZATION tenant")
    in_other = postgres_database.replace("gpserve@", "tenant@") + "?options=-csearch_path%3Dother"
    nodes = start("serve", postgres_database, worker=False), start("serve", in_other)
    idle, busy = (node.ready().api for node in nodes)
    for api in (idle, busy):
        add(api, path := create(api, name="same"), X, Y)

    idle.post(f"{path}/fits", json={})
    fit(busy, path, kernel="matern52")

    with psycopg.connect(postgres_database) as connection:
        deliveries = connection.execute("SELECT status FROM dbos.workflow_status").fetchall()
    assert deliveries == [("ENQUEUED",)]
    assert idle.get(f"{path}/fits/1").json()["state"] == "queued"


def test_nodes_start_together_and_work_behind_a_transaction_pooler(
    start, postgres, postgres_database, pgbouncer
):
    with postgres.pooled(pgbouncer, postgres_database) as pooled:
        nodes = start("serve", pooled, worker=False), start("worker", pooled)
        api = nodes[0].ready().api
        path = create(api)

        with ThreadPoolExecutor(6) as pool:
            totals = list(pool.map(lambda _: add(api, path, X[:1], Y[:1])["total"], range(60)))
        add(api, path, X, Y)

        assert sorted(totals) == list(range(1, 61))
        assert fit(api, path, kernel="matern52")["rows"] == 70
        assert [node.terminate() for node in nodes] == [0, 0]
        assert "prepared statement" not in nodes[0].output + nodes[1].output


def test_the_limit_on_an_idle_transaction_stays_with_it(postgres, postgres_database, pgbouncer):
    show = "SHOW idle_in_transaction_session_timeout"
    with postgres.pooled(pgbouncer, postgres_database) as url, closing(Database(url)) as database:
        with database.write() as connection:
            assert connection.exec_driver_sql(show).scalar() == "1min"
        with psycopg.connect(url) as stranger:
            assert stranger.execute(show).fetchone() == ("0",)


def test_a_statement_outside_a_transaction_draws_no_warning(postgres_database):
    warnings = []
    with closing(Database(postgres_database)) as database, database.engine.connect() as connection:
        connection.connection.driver_connection.add_notice_handler(warnings.append)

        connection.execution_options(isolation_level="AUTOCOMMIT").exec_driver_sql("SELECT 1")

    assert not warnings


def test_of_several_hosts_the_first_that_can_write_is_used(postgres, postgres_database):
    hosts = f"127.0.0.1:{free_port()},127.0.0.1:{postgres.port}"
    url = postgres_database.replace(f"127.0.0.1:{postgres.port}", hosts)

    with open_node(Settings(database=url, worker=False)) as node, node.database.read() as reading:
        reached = reading.connection.driver_connection.info

        assert reached.port == postgres.port
        assert reached.get_parameters()["target_session_attrs"] == "read-write"


@pytest.mark.parametrize("password", ["a,b", "a,b/c", "1,b"])
def test_a_comma_in_a_password_is_not_a_list_of_hosts(password):
    with closing(Database(f"postgresql://me:{password}@localhost/runs")) as database:
        assert (database.url.password, database.url.host) == (password, "localhost")


def test_a_latin1_database_that_is_in_use_keeps_opening(start, postgres):
    database = postgres.new_database("ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0")
    with psycopg.connect(database) as connection:
        connection.execute(f"CREATE TABLE {VERSION_TABLE} (version_num varchar(32) PRIMARY KEY)")
    api = start("serve", database, worker=False).ready().api

    path = create(api, inputs=["Länge"])

    assert api.get(path).json()["inputs"][0]["name"] == "Länge"
    refused = api.patch(path, json={"inputs": [{"name": "Länge", "unit": "€"}]})
    assert "has no '€'" in problem(refused, 422)
