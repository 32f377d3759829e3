//! Running a user's program in a VM through its guest agent.

use std::time::Instant;

use anyhow::{Result, bail, ensure};
use pve::api::{self, Fields, Phrase, Request};
use pve::guest::Guest;
use tfplugin::{Attr, Progress, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::guest::common::seconds;
use crate::proxmox::guest::timeout;
use crate::proxmox::object::text::from_bytes;

pub fn attributes() -> Vec<Attr> {
    let command = Attr::strings(
        "command",
        "The program and its arguments. For a shell, write `[\"sh\", \"-c\", \"…\"]`.",
    );
    let is_plain = |word: &Value| {
        match word.text().is_ascii() && !word.text().contains('\0') {
        true => Ok(()),
        false => Err("must be ASCII: Proxmox garbles other text on its way to the guest agent, which can leave it hanging".into()),
    }
    };
    vec![
        command.required().validate(is_plain),
        seconds(
            "timeout",
            300,
            "Seconds to wait for the agent, and for the program to end.",
        ),
    ]
}

/// Returns its output. It is started at most once.
pub async fn run(
    pve: &Proxmox,
    guest: &Guest,
    config: &Value,
    progress: &Progress,
) -> Result<String> {
    let (api, limit, started) = (&pve.api, timeout(config, "timeout", 300), Instant::now());
    // The arguments may hold secrets.
    let Some(program) = config["command"][0].filled() else {
        bail!("`command` names no program");
    };
    progress(format!("Running {program} in {guest}"));
    let words = config["command"].strings().map(|word| ("command", word));
    let request = Request::post(guest.path(&["agent", "exec"])).params(words);
    let is_down = |error: &api::Error| error.is(Phrase::AgentDown);
    let process = match api
        .wait_out(limit, is_down, |_| api.send(request.clone()))
        .await
    {
        Err(error) if error.is(Phrase::BrokenPipe) || error.is(Phrase::NoSuchProgram) => {
            bail!("{guest} most likely has no program {program} on its agent's PATH: {error}")
        }
        process => process?,
    };
    let ask = Request::get(guest.path(&["agent", "exec-status"])).param("pid", process.text("pid"));
    let is_over =
        |seen: &api::Result<serde_json::Value>| !seen.as_ref().is_ok_and(|it| !it.flag("exited"));
    let waited = api.wait_until(
        limit.saturating_sub(started.elapsed()),
        |_| api.send(ask.clone()),
        is_over,
    );
    let status = waited.await.unless_interrupted()??;
    ensure!(
        status.flag("exited"),
        "{program} did not end within `timeout`, and goes on in {guest}"
    );
    let output = |stream| from_bytes(&status.text(stream));
    match status.int("exitcode") {
        Some(0) => Ok(output("out-data")),
        Some(code) => {
            let arguments = config["command"]
                .strings()
                .skip(1)
                .filter(|it| it.len() > 3);
            let said = arguments.fold(output("err-data"), |said, it| {
                said.replace(it, "<argument>")
            });
            bail!("{program} exited with {code} in {guest}: {}", said.trim())
        }
        None => bail!(
            "{program} was ended by signal {} in {guest}",
            status.text("signal")
        ),
    }
}
