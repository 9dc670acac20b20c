//! One Postgres server.

use crate::process::Signals;
use crate::{DataFolder, DatabaseServer, PATIENCE, Port, Process};
use anyhow::{Context, Result};
use nix::sys::signal::{self, Signal};
use nix::unistd::{Pid, Uid, User};
use std::io::Write;
use std::os::unix::fs::{OpenOptionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

/// SIGINT is a fast shutdown. SIGQUIT is a crash, with recovery at the next start: unlike SIGKILL it
/// takes the backends and the shared memory with it.
const SIGNALS: Signals = Signals { stop: Signal::SIGINT, kill: Signal::SIGQUIT };

/// A server on loopback with a random password, and with `fsync` and synchronous commits on. When this
/// process is root, which Postgres refuses, it runs as `postgres` or `nobody`. A data folder holds at
/// most one.
#[derive(Debug)]
pub struct Postgres {
    process: Process,
    server: DatabaseServer,
    _port: Port,
}

impl Postgres {
    /// Returns once the server takes connections.
    pub async fn start(folder: &DataFolder) -> Result<Self> {
        Self::start_with(folder, &[], &[]).await
    }

    /// With `settings` such as `wal_level=logical`, and with `files`, by name and content, put in its data
    /// directory for it alone to read. TLS needs `ssl=on`, `server.crt` and `server.key`.
    pub async fn start_with(folder: &DataFolder, settings: &[&str], files: &[(&str, &[u8])]) -> Result<Self> {
        let cluster =
            Cluster { programs: find_programs()?, home: folder.subfolder("postgres")?, user: stand_in()? };
        let password = uuid::Uuid::new_v4().simple().to_string();
        cluster.initialise(folder, &password).await?;
        for (name, content) in files {
            cluster.write_private(&cluster.home.join("data").join(name), content)?;
        }

        let port = Port::claim()?;
        let mut command = cluster.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-p", &port.address().port().to_string()]);
        command.args(["-c", "unix_socket_directories=", "-c", "max_connections=300"]);
        command.args(settings.iter().flat_map(|setting| ["-c", setting]));
        let process = Process::spawn_with(folder, "postgres", command, SIGNALS)?;
        let server = format!("postgres://postgres:{password}@{}/postgres", port.address()).parse()?;
        let mut postgres = Self { process, server, _port: port };
        postgres.wait_until_ready().await?;
        Ok(postgres)
    }

    pub fn server(&self) -> &DatabaseServer {
        &self.server
    }

    /// Creates a database, and returns its URL.
    pub async fn create_database(&self, name: &str) -> Result<String> {
        self.server.create_database(name).await
    }

    /// A crash: no checkpoint, and every connection is cut.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Stops every process of the server with SIGSTOP, and lets them go on after `pause`.
    pub async fn freeze(&mut self, pause: Duration) -> Result<()> {
        let client = self.server.connect().await?;
        // Each backend is in a process group of its own. While their parent is stopped none is born, and
        // none gives up its id.
        self.process.signal(Signal::SIGSTOP);
        let children = client.query("SELECT pid FROM pg_stat_activity", &[]).await;
        let signal_all = |signal| {
            for child in children.iter().flatten() {
                let _ = signal::kill(Pid::from_raw(child.get(0)), signal);
            }
        };
        signal_all(Signal::SIGSTOP);
        tokio::time::sleep(pause).await;
        signal_all(Signal::SIGCONT);
        self.process.signal(Signal::SIGCONT);
        children.map(drop).context("cannot list Postgres's processes")
    }

    /// A clean shutdown.
    pub async fn stop(&mut self) -> Result<()> {
        self.process.stop().await.map(drop)
    }

    /// Starts it again on the same port and data, first killing it if it still runs.
    pub async fn restart(&mut self) -> Result<()> {
        self.process.respawn()?;
        self.wait_until_ready().await
    }

    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    async fn wait_until_ready(&mut self) -> Result<()> {
        let server = self.server.clone();
        self.process.wait_until_ready(async move || server.connect().await.is_ok()).await
    }
}

/// Where Postgres's programs are, where they keep their files, and who runs them.
struct Cluster {
    programs: PathBuf,
    home: PathBuf,
    user: Option<User>,
}

impl Cluster {
    async fn initialise(&self, folder: &DataFolder, password: &str) -> Result<()> {
        self.write_private(&self.home.join("password"), password.as_bytes())?;
        self.hand_over(&self.home)?;
        let mut initdb = self.command("initdb");
        initdb.args(["-D", "data", "-U", "postgres", "--auth=password", "--pwfile=password"]);
        // This skips only the sync of the empty cluster. The server itself syncs as usual.
        initdb.args(["--encoding=UTF8", "--no-locale", "--no-sync"]);
        let started = Process::spawn(folder, "initdb", initdb).with_context(|| match &self.user {
            Some(user) => format!("Postgres runs as {}, who must be able to reach TMPDIR", user.name),
            None => "cannot set up Postgres".into(),
        });
        started?.succeed(PATIENCE).await
    }

    fn write_private(&self, path: &Path, content: &[u8]) -> Result<()> {
        fs::File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(path)?
            .write_all(content)?;
        self.hand_over(path)
    }

    fn hand_over(&self, path: &Path) -> Result<()> {
        if let Some(user) = &self.user {
            chown(path, Some(user.uid.as_raw()), Some(user.gid.as_raw()))?;
        }
        Ok(())
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.programs.join(program));
        command.current_dir(&self.home).env("LC_ALL", "C");
        if let Some(user) = &self.user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }
}

/// The user that runs Postgres in place of root.
fn stand_in() -> Result<Option<User>> {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
    user.map(Some).context("Postgres doesn't run as root, and there is no user `postgres` or `nobody`")
}

/// Looks on `PATH`, then for the newest release where Debian and Ubuntu keep the server, off `PATH`.
fn find_programs() -> Result<PathBuf> {
    let release = |folder: &Path| folder.file_name()?.to_str()?.parse::<u32>().ok();
    let mut releases: Vec<PathBuf> = fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    releases.sort_by_key(|folder| release(folder));
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(releases.iter().rev().map(|folder| folder.join("bin")))
        .find(|folder| {
            folder.is_absolute() && ["initdb", "postgres"].iter().all(|name| folder.join(name).is_file())
        })
        .context("the Postgres server is not installed: `initdb` and `postgres` are not on PATH")
}
