import pytest

from ccrwatch.ingest.errors import InputError
from ccrwatch.worker.settings import Settings, load_settings


@pytest.fixture
def load(tmp_path):
    def load(text="", environment=None, **flags):
        (tmp_path / "settings.toml").write_text(text, encoding="utf-8")
        return load_settings(flags, environment or {}, tmp_path / "settings.toml")

    return load


def test_a_flag_beats_a_variable_which_beats_the_file(load):
    text = 'name = "file"\ncommit_ms = 1\nemit = "alerts"\n[kafka]\n"linger.ms" = 1\n"client.id" = "file"'
    environment = {"CCRWATCH_NAME": "variable", "CCRWATCH_COMMIT_MS": "2", "CCRWATCH_KAFKA_LINGER_MS": "2"}
    settings = load(text, environment, name="flag", commit_ms=None)
    assert (settings.name, settings.commit_ms, settings.emit) == ("flag", 2, "alerts")
    assert settings.kafka == {"linger.ms": "2", "client.id": "file"}
    assert settings.snapshot_records == Settings.snapshot_records


def test_a_file_as_people_type_it_is_read(load):
    text = '\ufeffbootstrap = ["a:1", "b:2"]\ncommit-ms = "50"\nemit = "Alerts"\n[kafka]\nsasl.username = "u"'
    expected = Settings("a:1,b:2", emit="alerts", commit_ms=50, kafka={"sasl.username": "u"})
    assert load(text) == expected


def test_the_file_in_the_working_folder_is_found(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ccrwatch.toml").write_text('name = "cards"\n[topics]\ntransactions = "raw"')
    topics = load_settings({}, {"CCRWATCH_TOPIC_DEAD_LETTERS": "refused"}, None).topics
    assert (topics.transactions, topics.alerts, topics.dead_letters) == ("raw", "cards.alerts", "refused")


def test_a_secret_comes_from_a_file_and_is_not_printed(load, tmp_path):
    (tmp_path / "password").write_text("open sesame\r\n")
    settings = load(kafka={"sasl.password.file": tmp_path / "password"})
    assert settings.kafka == {"sasl.password": "open sesame"}
    assert "sesame" not in repr(settings)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("name =", "not TOML"),
        ("threshold = 0.5", "unknown setting 'threshold'"),
        ("commit_ms = 0", "commit_ms must be a whole number above 0"),
        ("commit_ms = 0.5", "commit_ms must be a whole number above 0"),
        ('emit = "some"', "emit must be all or alerts"),
        ('name = "a b"', "cannot name a topic"),
        ('[topics]\nscores = "x"', "unknown topic 'scores'"),
        ('[topics]\nalerts = "ccrwatch.transactions"', "named for two purposes"),
        ("[kafka]\nenable.auto.commit = true", "ccrwatch sets enable.auto.commit itself"),
    ],
)
def test_a_wrong_setting_names_its_cause(load, text, cause):
    with pytest.raises(InputError, match=cause):
        load(text)


def test_librdkafkas_own_file_properties_keep_their_paths(load, tmp_path):
    (tmp_path / "phrase").write_text("open sesame")
    key = "sasl.oauthbearer.assertion.private.key"
    paths = {f"{key}.file": "key.pem", "sasl.oauthbearer.assertion.file": "assertion.jwt"}
    settings = load(kafka=paths | {f"{key}.passphrase.file": tmp_path / "phrase"})
    assert settings.kafka == paths | {f"{key}.passphrase": "open sesame"}


def test_a_huge_settings_file_or_secret_is_refused_unread(load, tmp_path):
    with (tmp_path / "huge").open("wb") as stream:
        stream.truncate(5 * 2**30)
    with pytest.raises(InputError, match="too large to be a file of settings"):
        load_settings({}, {}, tmp_path / "huge")
    with pytest.raises(InputError, match="too large to be a secret"):
        load(kafka={"sasl.password.file": tmp_path / "huge"})
