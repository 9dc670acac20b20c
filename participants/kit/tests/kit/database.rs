//! Opening a database: TLS, sessions and migrations.

use crate::servers::SERVERS;
use anyhow::{Result, ensure};
use futures_util::future::try_join_all;
use sagastream_kit::{Database, Error};
use sagastream_stack::{DataFolder, PATIENCE, Postgres};
use std::path::Path;
use std::process::Command;

/// Writes `NAME.crt` and `NAME.key`: a certificate for 127.0.0.1 that is its own authority.
fn certify(folder: &Path, name: &str) -> Result<()> {
    let request = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 -subj /CN={name} \
         -addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
    );
    let made = Command::new("openssl").args(request.split(' ')).current_dir(folder).output()?;
    ensure!(made.status.success(), "{}", String::from_utf8_lossy(&made.stderr));
    Ok(())
}

/// `encrypted`, `clear`, or why there is no connection.
async fn connection_to(url: &str) -> Result<String> {
    let sql = "SELECT CASE WHEN ssl THEN 'encrypted' ELSE 'clear' END FROM pg_stat_ssl WHERE pid = pg_backend_pid()";
    Ok(match Database::open(url, &[]).await {
        Ok(database) => database.query(sql, &[]).await?[0].get(0),
        Err(error) => error.to_string(),
    })
}

#[tokio::test]
async fn sslmode_and_sslrootcert_encrypt_and_verify_as_they_say() -> Result<()> {
    let folder = DataFolder::temporary()?;
    let certificates = folder.subfolder("our certificates")?;
    ["server", "other"].iter().try_for_each(|name| certify(&certificates, name))?;
    let read = |name| std::fs::read(certificates.join(name));
    std::fs::write(certificates.join("both.crt"), [read("other.crt")?, read("server.crt")?].concat())?;
    std::fs::write(certificates.join("empty.crt"), "")?;
    let files = [("server.crt", &read("server.crt")?[..]), ("server.key", &read("server.key")?[..])];
    let postgres = Postgres::start_with(&folder, &["ssl=on"], &files).await?;

    let tls = postgres.create_database("tls").await?;
    let misnamed = tls.replace("@127.0.0.1", "@localhost");
    let no_tls = SERVERS.postgres.create_database("no_tls").await?;
    let root = format!("sslrootcert={}/", certificates.display()).replace(' ', "%20");
    for (url, parameters, expected) in [
        (&tls, "", "encrypted"),
        (&tls, "sslmode=disable", "clear"),
        (&tls, "sslmode=require&application_name=kept", "encrypted"),
        (&tls, "sslmode=verify-full&ROOT/server.crt", "encrypted"),
        (&tls, "sslmode=verify-full&ROOT/both.crt", "encrypted"),
        (&tls, "sslmode=verify-full&ROOT/other.crt", "verify failed"),
        (&tls, "sslmode=verify-ca&ROOT/other.crt", "verify failed"),
        (&tls, "sslmode=require&ROOT/other.crt", "verify failed"),
        (&tls, "sslrootcert=system", "verify failed"),
        (&tls, "sslmode=require&sslrootcert=system", "needs `sslmode=verify-full`"),
        (&tls, "sslmode=require&ROOT/missing.crt", "missing.crt: No such file"),
        (&tls, "sslmode=require&ROOT/empty.crt", "no PEM certificate"),
        (&tls, "sslmode=verify-full", "nothing to verify against"),
        (&tls, "sslmode=verify", "not an `sslmode`"),
        (&tls, "sslcrl=revoked.crl", "unknown option `sslcrl`"),
        (&misnamed, "sslmode=verify-ca&ROOT/server.crt", "encrypted"),
        (&misnamed, "sslmode=verify-full&ROOT/server.crt", "hostname mismatch"),
        (&no_tls, "", "clear"),
        (&no_tls, "sslmode=require", "does not support TLS"),
        (&no_tls, "ROOT/server.crt", "does not support TLS"),
    ] {
        let found = connection_to(&format!("{url}?{}", parameters.replace("ROOT/", &root))).await?;
        assert!(found.contains(expected), "{parameters}: {found}");
    }
    Ok(())
}

#[tokio::test]
async fn a_server_that_accepts_and_never_answers_is_an_outage_and_no_hang() -> Result<()> {
    let frozen = std::net::TcpListener::bind("127.0.0.1:0")?;
    let url = format!("postgres://me@{}/app?connect_timeout=1", frozen.local_addr()?);
    let opened = tokio::time::timeout(PATIENCE, Database::open(&url, &[])).await?;
    assert!(matches!(opened, Err(Error::Unavailable(_))));
    Ok(())
}

#[tokio::test]
async fn a_statement_that_another_instances_migration_outdates_is_no_failure_and_recovers() -> Result<()> {
    let url = SERVERS.postgres.create_database("upgrade").await?;
    let scripts = ["CREATE TABLE seats (seat varchar(8))", "ALTER TABLE seats ALTER seat TYPE text"];
    let (old, sql) = (Database::open(&url, &scripts[..1]).await?, "SELECT seat FROM seats");
    old.query(sql, &[]).await?;
    Database::open(&url, &scripts).await?;
    assert!(matches!(old.query(sql, &[]).await, Err(Error::Unavailable(_))));
    old.query(sql, &[]).await?;
    Ok(())
}

#[tokio::test]
async fn options_in_the_url_override_the_kits_session_settings() -> Result<()> {
    let url = SERVERS.postgres.create_database("options").await?;
    let database = Database::open(&format!("{url}?options=-c%20enable_seqscan%3Don"), &[]).await?;
    let sql = "SELECT current_setting('enable_seqscan') || ' ' || current_setting('enable_hashjoin')";
    assert_eq!(database.query(sql, &[]).await?[0].get::<_, &str>(0), "on off");
    Ok(())
}

#[tokio::test]
async fn instances_that_start_together_migrate_once_and_an_older_program_is_refused() -> Result<()> {
    let url = SERVERS.postgres.create_database("migrations").await?;
    let scripts = ["CREATE TABLE runs (n int)", "INSERT INTO runs VALUES (1)", "SELECT 1 / 0"];
    try_join_all((0..4).map(|_| Database::open(&url, &scripts[..1]))).await?;
    assert!(Database::open(&url, &scripts).await.is_err());
    // The upgrade that failed has left nothing, so the older program still starts.
    Database::open(&url, &scripts[..1]).await?;
    let database = try_join_all((0..4).map(|_| Database::open(&url, &scripts[..2]))).await?.remove(0);
    assert_eq!(database.query("SELECT FROM runs", &[]).await?.len(), 1);

    let refusal = async |scripts| Database::open(&url, scripts).await.err().expect("a refusal").to_string();
    assert!(refusal(&scripts[..1]).await.contains("2 of the service's migrations, and the program knows 1"));
    database.query("INSERT INTO sagastream.migrations VALUES ('kit', 1000)", &[]).await?;
    assert!(refusal(&scripts[..2]).await.contains("of the kit's migrations"));
    Ok(())
}
