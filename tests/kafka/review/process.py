"""`ccrwatch review` as a real process, and a client for it that is no browser."""

import json
import re
import subprocess
import sys
import urllib.parse
import urllib.request

from tests.kafka.deployment import ROOT, TIMEOUT_S


class PageProcess:
    def __init__(self, *arguments):
        program = "from ccrwatch.worker.cli.main import main; main()"
        command = [sys.executable, "-c", program, "review", "--listen", "127.0.0.1:0", *map(str, arguments)]
        self.process = subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.communicate(timeout=TIMEOUT_S)
        assert self.process.returncode == 0

    def await_link(self):
        return re.search(r"http://\S+", self.process.stdout.readline())[0]


def fetch(link, path, body=None, form=None):
    """The answer's text. `body` is posted as JSON, and `form` as a form."""
    base, _, token = link.partition("?")
    data = json.dumps(body).encode() if body else form and urllib.parse.urlencode(form).encode()
    url = f"{base}{path}{'&' if '?' in path else '?'}{token}"
    request = urllib.request.Request(url, data, {"X-Requested-With": "test"})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return response.read().decode()
