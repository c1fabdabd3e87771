"""Run the command line in this process."""

from click.testing import CliRunner

from ccrwatch.worker.cli.main import main


def ccrwatch(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert (result.exit_code != 0) == fails, result.output
    return result
