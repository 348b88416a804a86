import click

from agreegate.cli.output.terminal import print_line
from agreegate.core.settings import Settings


@click.command()
def distribute() -> None:
    """Distribute the bulk tables at AGREEGATE_DATABASE_URL over the workers of a Citus cluster.

    It first creates or migrates the tables. Writes wait while rows are moved. Running it again changes nothing.
    """
    from agreegate.storage.database import Database
    from agreegate.storage.migration import distribute_database

    names = distribute_database(Database(Settings.from_environment().database_url))
    print_line(f"Distributed {', '.join(names)}." if names else "The tables are already distributed.")
