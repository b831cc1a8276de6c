"""TLS, connection URL parameters and password redaction."""

import subprocess

import pytest
from chap_coordinator import StoreError
from chap_coordinator.storage.postgres import PostgresStore
from cluster.helpers import create_approved_review, open_gate
from support import find_program, run_chap
from support.postgres import Postgres, find_free_port, require_postgres
from support.server import Server


def create_certificate(directory, name, *options):
    files = directory / f"{name}.pem", directory / f"{name}.key"
    request = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
    command = [find_program("openssl"), *request.split(), "-out", files[0], "-keyout", files[1]]
    subprocess.run([*command, *options], check=True, capture_output=True)
    return files


@pytest.fixture(scope="module")
def root_certificates(tmp_path_factory):
    directory = tmp_path_factory.mktemp("certificates")
    return create_certificate(directory, "ours"), create_certificate(directory, "another")


@pytest.fixture(scope="module")
def tls_postgres(root_certificates):
    require_postgres()
    (root, root_key), _ = root_certificates
    options = ["-CA", root, "-CAkey", root_key, "-addext", "subjectAltName=IP:127.0.0.1"]
    options += ["-addext", "basicConstraints=critical,CA:FALSE"]
    with Postgres(tls=create_certificate(root.parent, "database", *options)) as cluster:
        yield cluster


@pytest.mark.parametrize("mode", ["", "sslmode=require&", "sslmode=verify-full&"])
def test_trusted_certificate_gives_encrypted_connection(tls_postgres, root_certificates, mode):
    db = tls_postgres.create_database()
    gate = open_gate(f"{db}?{mode}sslrootcert={root_certificates[0][0]}&application_name=ours")
    assert create_approved_review(gate, "INV-1").run(lambda _: "paid") == "paid"
    our_connections = (
        "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'ours'"
    )
    assert tls_postgres.run_sql(f"SELECT bool_and(ssl) FROM {our_connections}") == "t"


@pytest.mark.parametrize("mode", ["prefer", "require", "verify-ca", "verify-full"])
def test_untrusted_authority_or_wrong_host_name_is_rejected(tls_postgres, root_certificates, mode):
    (trusted_root, _), (untrusted_root, _) = root_certificates
    wrong_host_url = tls_postgres.get_url().replace("127.0.0.1", "localhost")
    for url, root in [(tls_postgres.get_url(), untrusted_root), (wrong_host_url, trusted_root)]:
        with pytest.raises(StoreError, match="certificate"):
            PostgresStore(f"{url}?sslmode={mode}&sslrootcert={root}&hostaddr=127.0.0.1")


def test_required_tls_is_verified_without_sslrootcert(tls_postgres):
    with pytest.raises(StoreError, match="certificate"):
        PostgresStore(f"{tls_postgres.get_url()}?sslmode=require")


def test_required_tls_never_falls_back(db):
    with pytest.raises(StoreError, match="TLS"):
        PostgresStore(f"{db}?sslmode=require")


def test_password_is_read_from_environment(postgres, db):
    url_without_password = db.replace(f":{postgres.password}", "")
    run_chap(
        "token",
        "create",
        "human:ana",
        "--db",
        url_without_password,
        "--workspace",
        "wsp_a",
        status=1,
    )
    env = {"PGPASSWORD": postgres.password}
    run_chap(
        "token",
        "create",
        "human:ana",
        "--db",
        url_without_password,
        "--workspace",
        "wsp_a",
        env=env,
    )


INVALID_URLS = {
    "password": lambda url: url.replace("@", "x@"),
    "database": lambda url: f"{url}_absent",
    "port": lambda url: f"{url.rpartition(':')[0]}:{find_free_port()}/chap",
    "non-numeric port": lambda url: f"{url.rpartition(':')[0]}:port/chap",
    "parameter": lambda url: f"{url}?colour=red",
    "mode": lambda url: f"{url}?sslmode=maybe",
    "pool": lambda url: f"{url}?pool_max_conns=0",
    "root": lambda url: f"{url}?sslrootcert=absent.pem",
    "scheme": lambda url: url.replace("postgres://", "postgresql+psycopg://"),
}


@pytest.mark.parametrize("case", INVALID_URLS)
def test_no_error_contains_password(postgres, db, case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    url = INVALID_URLS[case](db)
    with pytest.raises((StoreError, ValueError)) as raised:
        PostgresStore(url)
    outputs = [repr(raised.value)]
    for command in [
        ["log", "--db", url],
        ["serve", "--listen", "127.0.0.1:0", "--db", url],
        ["import", url, "--db", "copy.db"],
        ["restore", "--in-place", "--db", url],
    ]:
        process_result = run_chap(*command, status=1)
        outputs.append(process_result.stdout + process_result.stderr)
    assert all(outputs)
    assert [text for text in outputs if postgres.password in text] == []


def test_no_command_output_or_log_contains_password(postgres, db, tmp_path):
    outputs = [
        run_chap("log", "--db", db, status=1),
        run_chap("serve", "--help", env={"CHAP_DB": db}),
        run_chap("backup", tmp_path / "copy", "--db", db, status=2),
    ]
    with Server(db, "--log-level", "trace") as node:
        ana = node.add_member("human:ana")
        outputs += [
            run_chap("log", "--db", db, "--workspace", "wsp_absent", status=1),
            run_chap("key", "show", "--db", db),
            run_chap("export", "--db", db),
            run_chap("verify", "--db", db),
        ]
        postgres.stop()
        try:
            responses = [node.request("GET", "/health"), ana.send("task.list")]
        finally:
            postgres.start()
        assert responses[0].status == 503
        assert node.request("GET", "/health").status == 200
        texts = [item.stdout + item.stderr for item in [*outputs, node]] + [
            str(item.body) for item in responses
        ]
    assert [text for text in texts if postgres.password in text] == []


def test_upstream_server_inherits_pgpassword_only_if_store_does_not_use_it(db, tmp_path):
    def get_upstream_password(store):
        output_path = tmp_path / "seen"
        identity_args = ["--workspace", "w", "--as", "agent:a", "--reviewer", "ana"]
        upstream_command = ["sh", "-c", 'echo "${PGPASSWORD-none}" > "$0"', output_path]
        run_chap(
            "mcp",
            "--db",
            store,
            *identity_args,
            "--",
            *upstream_command,
            status=1,
            env={"PGPASSWORD": "hunter2"},
        )
        return output_path.read_text().strip()

    assert get_upstream_password(db) == "none"
    assert get_upstream_password(tmp_path / "chap.db") == "hunter2"
