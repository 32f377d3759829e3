//! Files and commands in a running VM, through its guest agent.

use std::time::Duration;

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use pve::api::{self, Client, Fields, Phrase, Request};
use pve::guest::Guest;
use serde_json::Value as Json;

use crate::proxmox::object::text::is_latin1;

/// Proxmox takes 61440 characters, and the content travels in Base64.
pub const MAX_CONTENT_BYTES: usize = 61440 / 4 * 3;
const COMMAND_PATIENCE: Duration = Duration::from_secs(30);

pub struct Agent<'a> {
    pub api: &'a Client,
    pub guest: &'a Guest,
    /// How long to wait for an agent that is not up yet.
    pub patience: Duration,
}

pub enum Exit {
    Success(String),
    Failure(String),
    /// The token or the guest allows no commands.
    Forbidden,
    NoSuchProgram,
}

/// Proxmox counts a command's length in characters and sends that many bytes, so each further byte
/// cuts one off its end. It can spare one; without more, the agent waits for the rest until it is
/// restarted. And Proxmox cannot report an error about a name that is beyond Latin-1.
pub fn can_be_sent(path: &str) -> Result<(), String> {
    match is_latin1(path) && path.len() - path.chars().count() <= 1 {
        true => Ok(()),
        false => Err(
            "must be ASCII, but for at most one Latin-1 character such as `é`: \
            Proxmox garbles other names on their way to the guest agent, which can leave it hanging"
                .into(),
        ),
    }
}

/// The agent puts a program that it cannot start in curly quotes. Proxmox fails to send those, and
/// drops the connection.
fn broke_off(error: &api::Error) -> bool {
    error.is(Phrase::BrokenPipe)
}

/// Whether the VM or its agent was not there to be asked.
pub fn is_out_of_reach(error: &api::Error) -> bool {
    is_silent(error) || error.is(Phrase::NoAgentToAsk)
}

pub fn is_silent(error: &api::Error) -> bool {
    error.is(Phrase::AgentDown) || error.is(Phrase::AgentTimedOut)
}

/// Proxmox hands on each byte as one character.
fn bytes(text: &str) -> String {
    match text
        .chars()
        .map(u8::try_from)
        .collect::<Result<Vec<u8>, _>>()
    {
        Ok(bytes) => String::from_utf8_lossy(&bytes).into_owned(),
        Err(_) => text.to_owned(),
    }
}

impl Agent<'_> {
    async fn send(&self, request: Request) -> api::Result<Json> {
        let is_down = |error: &api::Error| error.is(Phrase::AgentDown);
        let attempt = |_| self.api.send(request.clone());
        self.api.wait_out(self.patience, is_down, attempt).await
    }

    /// `None` if there is no such file.
    pub async fn read(&self, path: &str, limit: Duration) -> api::Result<Option<String>> {
        let request = Request::get(self.guest.path(&["agent", "file-read"])).param("file", path);
        match self.send(request.once().timeout(limit)).await {
            Ok(reply) => Ok(Some(bytes(&reply.text("content")))),
            Err(error) if error.is(Phrase::NoSuchGuestFile) => Ok(None),
            Err(error) => Err(error),
        }
    }

    pub async fn write(&self, path: &str, content: &str) -> api::Result<()> {
        // Proxmox's own encoding mangles everything beyond ASCII.
        let request = Request::post(self.guest.path(&["agent", "file-write"])).param("file", path);
        self.send(
            request
                .param("content", STANDARD.encode(content))
                .flag("encode", false)
                .in_json()
                .repeatable(),
        )
        .await
        .map(drop)
    }

    /// Runs a program, which must be harmless to repeat, with no shell between.
    pub async fn run(&self, argv: &[&str]) -> Result<Exit> {
        let request = Request::post(self.guest.path(&["agent", "exec"]))
            .params(argv.iter().map(|word| ("command", word)));
        let mut begun = self.send(request.clone()).await;
        // Once may be the daemon's restart.
        if begun.as_ref().is_err_and(broke_off) {
            begun = self.send(request).await;
        }

        let process = match begun {
            Err(error) if error.is_forbidden() || error.is(Phrase::CommandBlocked) => {
                return Ok(Exit::Forbidden);
            }
            Err(error) if broke_off(&error) || error.is(Phrase::NoSuchProgram) => {
                return Ok(Exit::NoSuchProgram);
            }
            process => process?,
        };
        let ask = Request::get(self.guest.path(&["agent", "exec-status"]))
            .param("pid", process.text("pid"));
        let waited = self.api.wait_until(
            COMMAND_PATIENCE,
            |_| self.send(ask.clone()),
            |seen| !seen.as_ref().is_ok_and(|status| !status.flag("exited")),
        );
        let status = waited.await.unless_interrupted()??;
        if !status.flag("exited") {
            bail!("`{}` did not end in {}", argv.join(" "), self.guest);
        }
        let output = |stream| bytes(&status.text(stream)).trim().to_owned();
        Ok(match status.int("exitcode") {
            Some(0) => Exit::Success(output("out-data")),
            _ => Exit::Failure(output("err-data")),
        })
    }

    pub async fn must_run(&self, argv: &[&str]) -> Result<()> {
        match self.run(argv).await? {
            Exit::Success(_) => Ok(()),
            Exit::Failure(problem) => {
                bail!("`{}` failed in {}: {problem}", argv.join(" "), self.guest)
            }
            Exit::Forbidden => bail!("`{}` may not be run in {}", argv.join(" "), self.guest),
            Exit::NoSuchProgram => bail!("{}", self.lacks(argv.first().unwrap_or(&""))),
        }
    }

    pub fn lacks(&self, program: &str) -> String {
        format!(
            "`{program}` could not be started in {}. Most likely the guest has no such program on \
             its agent's PATH, which Proxmox reports only as \"596 Broken pipe\". On Linux, install coreutils.",
            self.guest
        )
    }
}
