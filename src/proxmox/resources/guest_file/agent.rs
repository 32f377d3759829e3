//! Files and commands in a running VM, through its guest agent.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value as Json;

use crate::proxmox::api::{self, Client, Fields, Request};
use crate::proxmox::guest::Guest;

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
}

pub fn is_silent(error: &api::Error) -> bool {
    error.says("guest agent is not running") || error.says("got timeout")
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
        let started = Instant::now();
        loop {
            match self.api.send(request.clone()).await {
                Err(error)
                    if error.says("guest agent is not running")
                        && started.elapsed() < self.patience =>
                {
                    self.api.pause_since(started).await?
                }
                outcome => return outcome,
            }
        }
    }

    /// `None` if there is no such file.
    pub async fn read(&self, path: &str, limit: Duration) -> api::Result<Option<String>> {
        let request = Request::get(self.guest.path(&["agent", "file-read"])).param("file", path);
        match self.send(request.once().timeout(limit)).await {
            Ok(reply) => Ok(Some(bytes(&reply.text("content")))),
            Err(error)
                if ["No such file", "cannot find the"]
                    .iter()
                    .any(|phrase| error.says(phrase)) =>
            {
                Ok(None)
            }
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

    /// Runs a program with no shell between. `None` if the token or the guest allows no commands.
    pub async fn run(&self, argv: &[&str]) -> Result<Option<Exit>> {
        let request = Request::post(self.guest.path(&["agent", "exec"]))
            .params(argv.iter().map(|word| ("command", word)));
        let refused = ["has been disabled", "is not allowed", "Failed to execute"];
        let process = match self.send(request).await {
            Err(error)
                if error.is_forbidden() || refused.iter().any(|phrase| error.says(phrase)) =>
            {
                return Ok(None);
            }
            process => process?,
        };
        let started = Instant::now();
        while started.elapsed() < COMMAND_PATIENCE {
            let status = self
                .send(
                    Request::get(self.guest.path(&["agent", "exec-status"]))
                        .param("pid", process.text("pid")),
                )
                .await?;
            if status.flag("exited") {
                let output = |stream| bytes(&status.text(stream)).trim().to_owned();
                return Ok(Some(if status.int("exitcode") == Some(0) {
                    Exit::Success(output("out-data"))
                } else {
                    Exit::Failure(output("err-data"))
                }));
            }
            self.api.pause_since(started).await?;
        }
        bail!("`{}` did not end in {}", argv.join(" "), self.guest)
    }

    pub async fn must_run(&self, argv: &[&str]) -> Result<()> {
        match self.run(argv).await? {
            Some(Exit::Success(_)) => Ok(()),
            Some(Exit::Failure(problem)) => {
                bail!("`{}` failed in {}: {problem}", argv.join(" "), self.guest)
            }
            None => bail!("`{}` may not be run in {}", argv.join(" "), self.guest),
        }
    }
}
