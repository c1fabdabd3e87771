"""`ccrwatch review`"""

import signal
import time
from contextlib import suppress

import click

from ccrwatch.ingest.errors import InputError
from ccrwatch.ingest.privacy import quoted
from ccrwatch.worker.admin.labelling import user_name
from ccrwatch.worker.casebook.book import Book
from ccrwatch.worker.cli.kafka_options import kafka_options
from ccrwatch.worker.review.access import USUAL_USER_HEADER, Access, host_name, parse_network
from ccrwatch.worker.review.server import LOOPBACK, USUAL_PORT, listen, serving
from ccrwatch.worker.settings import Settings


@click.command()
@click.option("--listen", "address", metavar="HOST:PORT", help=f"Where to listen ({LOOPBACK}:{USUAL_PORT}).")
@click.option("--by", metavar="NAME", help="Who gives the verdicts, without a proxy (your login name).")
@click.option(
    "--proxy",
    "proxies",
    metavar="ADDRESS",
    multiple=True,
    help="The address or range of a proxy that signs analysts in. Only it is let in, with no token.",
)
@click.option(
    "--user-header", metavar="NAME", help=f"Where the proxy names the analyst ({USUAL_USER_HEADER})."
)
@click.option(
    "--host", "hosts", metavar="NAME", multiple=True, help="A name by which browsers reach the page."
)
@click.option(
    "--token-only",
    is_flag=True,
    help="Listen beyond loopback with the token alone: for a container whose port is published on loopback.",
)
@kafka_options
def command(
    settings: Settings,
    address: str | None,
    by: str | None,
    proxies: tuple[str, ...],
    user_header: str | None,
    hosts: tuple[str, ...],
    token_only: bool,
) -> None:
    """Serve the page on which analysts decide reviews, and print its link."""
    if user_header and not proxies:
        raise InputError("--user-header needs --proxy, the addresses from which that header is believed")
    if proxies and (by or token_only):
        raise InputError("--by and --token-only do not go with --proxy, which names each analyst")
    for host in (each for each in hosts if not host_name(each)):
        raise InputError(f"--host takes a name such as review.example.com, not {quoted(host)}")
    access = Access(
        by or user_name(),
        tuple(map(host_name, hosts)),
        tuple(map(parse_network, proxies)),
        user_header or USUAL_USER_HEADER,
    )
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        listen(address or "", may_be_remote=bool(proxies) or token_only) as listener,
        Book(settings).follow() as book,
        serving(book, access, listener) as link,
    ):
        click.echo(f"The review page of {settings.name}{', for its proxy' * bool(proxies)}: {link}")
        _tell_trouble(book)


def _tell_trouble(book: Book) -> None:
    told = ""
    while True:
        if (trouble := book.trouble) != told:
            click.echo(f"warning: {trouble}" if trouble else "Kafka answers again", err=True)
            told = trouble
        time.sleep(1)
