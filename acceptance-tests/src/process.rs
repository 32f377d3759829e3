//! Child processes that end with the test, and waiting with a deadline.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;

/// Generous, since it only turns a hang into a failure.
static PATIENCE_SECONDS: AtomicU64 = AtomicU64::new(300);

/// How long any later wait of this process may take.
pub fn set_patience(patience: Duration) {
    PATIENCE_SECONDS.store(patience.as_secs(), Ordering::Relaxed);
}

pub(crate) fn patience() -> Duration {
    Duration::from_secs(PATIENCE_SECONDS.load(Ordering::Relaxed))
}

/// A child that is killed on drop. A server stays in the caller's process group, so that Ctrl-C
/// at the terminal ends it too.
pub(crate) struct Process(Child);

impl Process {
    pub fn spawn(command: &mut Command, stdout: &Path, stderr: &Path) -> Self {
        let append = |path| {
            File::options()
                .create(true)
                .append(true)
                .open(path)
                .unwrap()
        };
        command
            .stdin(Stdio::null())
            .stdout(append(stdout))
            .stderr(append(stderr));
        let child = command.spawn();
        Self(
            child.unwrap_or_else(|error| {
                panic!("cannot start {:?}: {error}", command.get_program())
            }),
        )
    }

    /// Starts a server and returns once `ready`, which is given the log so far, holds.
    pub fn serve(command: &mut Command, log: &Path, mut ready: impl FnMut(&str) -> bool) -> Self {
        let mut server = Self::spawn(command, log, log);
        let name = command.get_program().to_string_lossy();
        let settled = poll(|| {
            let exited = server.exit_status();
            assert!(exited.is_none(), "{name} exited at start:\n{}", read(log));
            ready(&read(log)).then_some(())
        });
        assert!(
            settled.is_some(),
            "{name} did not become ready:\n{}",
            read(log)
        );
        server
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().expect("the child can be waited for")
    }

    pub fn kill(&mut self) {
        let _ = self.0.kill();
    }

    /// Signals the group that the child leads, as a terminal does.
    pub fn signal_group(&self, name: &str) {
        // The shell's builtin: the standard library has no such call, and `kill(1)` may be absent.
        let script = format!("kill -s {name} -- -{}", self.0.id());
        let _ = Command::new("sh").args(["-c", &script]).output();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A command that inherits nothing but `PATH`: developers have production credentials in theirs.
pub(crate) fn isolated(program: &Path, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home).env("LANG", "C.UTF-8");
    command.env("PATH", std::env::var_os("PATH").unwrap_or_default());
    command
}

/// Runs a short command that must succeed, and returns its output.
pub(crate) fn output_of(command: &mut Command) -> String {
    let output = command
        .stdin(Stdio::null())
        .output()
        .expect("the program starts");
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{stderr}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub(crate) fn poll<T>(mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + patience();
    while Instant::now() < deadline {
        if let Some(found) = attempt() {
            return Some(found);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    None
}

/// Blocks until `condition` holds.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    assert!(
        poll(|| condition().then_some(())).is_some(),
        "gave up waiting until {what}"
    );
}

/// Keeps this process alive through Ctrl-C, which still reaches its children, so that it can clean
/// up after them.
pub fn survive_ctrl_c() {
    use tokio::signal::unix::{SignalKind, signal};
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .unwrap();
    // The handler stays for the life of the process.
    runtime.block_on(async { drop(signal(SignalKind::interrupt()).unwrap()) });
}

/// Says that a check did not run, past the test runner's capture of output.
pub fn announce(message: &str) {
    let thread = std::thread::current();
    let _ = writeln!(
        std::io::stderr(),
        "NOT RUN in {}: {message}",
        thread.name().unwrap_or("main")
    );
}

/// A file's text; empty when there is no file yet.
pub(crate) fn read(path: &Path) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

pub(crate) fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

pub(crate) fn scratch(purpose: &str) -> TempDir {
    let prefix = format!("pve-{purpose}-");
    tempfile::Builder::new()
        .prefix(&prefix)
        .tempdir()
        .expect("a scratch folder")
}
