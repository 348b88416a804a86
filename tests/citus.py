"""Databases on the Citus cluster whose coordinator CITUS_URL names."""

import uuid
from contextlib import closing

import psycopg
from sqlalchemy import make_url


def execute_sql(url, sql, *values):
    with closing(psycopg.connect(url, autocommit=True)) as connection:
        cursor = connection.execute(sql, values or None)
        return cursor.fetchall() if cursor.description else None


class CitusCluster:
    """``url`` must be a superuser's, for a database in which the workers are registered."""

    def __init__(self, url):
        self._url, self._database_names = make_url(url), []
        query = "SELECT nodename, nodeport FROM pg_dist_node WHERE groupid <> 0 AND noderole = 'primary'"
        self._workers = execute_sql(url, query)
        self._nodes = [(self._url.host, self._url.port), *self._workers]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in self._database_names:
            for node in self._nodes:
                execute_sql(self._build_url(node, self._url.database), f"DROP DATABASE {name} WITH (FORCE)")

    def create_database(self, has_workers=True):
        """Create an empty database on every node, and return its URL on the coordinator."""
        name = f"t{uuid.uuid4().hex}"
        for node in self._nodes:
            execute_sql(self._build_url(node, self._url.database), f"CREATE DATABASE {name}")
            execute_sql(self._build_url(node, name), "CREATE EXTENSION citus")
        self._database_names.append(name)
        url = self._build_url(self._nodes[0], name)
        execute_sql(url, f"ALTER DATABASE {name} SET citus.shard_count = 4")
        for worker in self._workers if has_workers else ():
            execute_sql(url, "SELECT citus_add_node(%s, %s)", *worker)
        return url

    def find_shard(self, url, project_id):
        """Return the URL of the worker that has the project, and the name of its shard of ``labels``."""
        query = "SELECT nodename, nodeport, shard_name FROM citus_shards"
        query += " WHERE shardid = get_shard_id_for_distribution_column('labels', %s::integer)"
        ((*node, shard_name),) = execute_sql(url, query, project_id)
        return self._build_url(node, make_url(url).database), shard_name

    def _build_url(self, node, database_name):
        host, port = node
        return self._url.set(host=host, port=port, database=database_name).render_as_string(hide_password=False)
