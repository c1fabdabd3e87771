"""No slip of the hand puts a secret in an error. Each of these fails before any connection is made."""

import socket

import pytest

from tests.commands import ccrwatch


@pytest.fixture(autouse=True)
def closed_port(monkeypatch):
    """A slip that got through would reach no broker."""
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        monkeypatch.setenv("CCRWATCH_BOOTSTRAP", f"127.0.0.1:{own.getsockname()[1]}")
        yield


SLIPS = [
    ["-X", "sasl.password", "{}"],
    ["-X", "sasl.pasword", "{}"],
    ["-X", "sasl.password=", "{}"],
    ["-X", "sasl.password", "=", "{}"],
    ["-X", "sasl.password=two", "{}"],
    ["-Xsasl.password", "{}"],
    ["-X", "sasl.password {}"],
    ["-X", "sasl.password:{}"],
    ["-X", "{}=sasl.password"],
    ["-X", "sasl.password.file={}"],
    ["-X", "sasl.pasword={}"],
    ["-X", "security.protocol={}"],
    ["-X", "security.protocol=SASL_SSL,sasl.password={}"],
    ["-X", "security.protocol=SASL_SSL", "-X", "sasl.mechanism={}"],
    ["-X", "security.protocol=SSL", "-X", "ssl.key.location={}"],
    ["-X", "transaction.timeout.ms={}"],
    ["-X", 'sasl.jaas.config=PlainLoginModule required password="{}";'],
    ["-X", "sasl.username=u", "sasl.password={}"],
    ["-X", "sasl.username=u", "{}"],
    ["-x", "sasl.password={}"],
    ["--sasl.password={}"],
    ["--password", "{}"],
    ["sasl.password={}"],
    ["--config", "sasl.password={}"],
    ["--bootstrap", "user:{}@127.0.0.1:9092"],
    ["--bootstrap", "127.0.0.1:9092 sasl.password={}"],
    ["--name", "sasl.password={}"],
]


@pytest.mark.parametrize("secret", ["hunter2", "Tr0ub/4dor+X==", "-Zq9\\it's", "--Open"])
@pytest.mark.parametrize("slip", SLIPS, ids=" ".join)
def test_a_slip_on_the_command_line_does_not_echo_the_secret(slip, secret):
    said = ccrwatch("status", *(word.format(secret) for word in slip), fails=True).output
    assert "Error: " in said
    assert secret.lstrip("-")[:4] not in said


@pytest.mark.parametrize("command", ["promote", "publish", "label", "run"])
def test_a_secret_is_not_echoed_when_it_is_taken_for_an_argument(command):
    said = ccrwatch(command, "-X", "sasl.password", "hunter2", fails=True).output
    assert "-X/--kafka takes PROPERTY=VALUE, with no space" in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    "text",
    [
        "[kafka]\nsasl.password = hunter2",
        '[kafka]\n"sasl.password=hunter2" = ""',
        '[kafka]\n"sasl.password.file" = "hunter2"',
        '"sasl.password hunter2" = ""',
        'emit = "hunter2"',
        '[topics]\n"sasl.password" = "hunter2"',
    ],
)
def test_a_slip_in_the_settings_file_does_not_echo_the_secret(tmp_path, text):
    (tmp_path / "settings.toml").write_text(text)
    said = ccrwatch("status", "--config", tmp_path / "settings.toml", fails=True).output
    assert "Error: " in said
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["-X", "sasl.pasword=hunter2"], 'No such configuration property: "sasl.pasword"'),
        (["-X", "security.protocol=tls"], 'Invalid value for configuration property "security.protocol"'),
        (["-X", "sasl.password=hunter2", "--formta", "csv"], "--formta"),
        (["-X", "security.protocol=SASL_SSL"], "GSSAPI (Kerberos), which is its default"),
        (["-X", "oauth_cb=nowhere:token"], "oauth_cb: No module named 'nowhere'"),
    ],
)
def test_the_error_still_names_its_cause(words, cause):
    assert cause in ccrwatch("status", *words, fails=True).output


@pytest.mark.parametrize("name", ["ssl.keystore.location", "sasl.mechanism", "security.protocol"])
def test_a_long_secret_is_not_echoed_in_part(name):
    words = [
        "-Xsecurity.protocol=SASL_SSL",
        "-Xsasl.mechanism=OAUTHBEARER",
        "-Xssl.keystore.password=x",
        f"-X{name}={'hunter2/' * 100}",
    ]
    said = ccrwatch("status", *words, fails=True).output
    assert "Kafka settings: " in said
    assert "hunter2" not in said
