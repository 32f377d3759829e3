//! The guest agent's calls.

use super::{commands, options::AGENT};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::{Address, Guest, Kind, checks::refuse_if, network},
    router::{Call, Guard, Handler, Routes},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use std::time::Duration;

const PING_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_WRITE: usize = 60 << 10;
const MAX_READ: usize = 16 << 20;

/// The agent's own umask is not applied to the files that it opens.
const NEW_FILE_MODE: u32 = 0o666;

pub fn routes(routes: &mut Routes) {
    let audit = || Guard::Custom(|cluster, call| may_use(cluster, call, &["VM.GuestAgent.Audit"]));
    let unrestricted = || Guard::Custom(|cluster, call| may_use(cluster, call, &[]));
    let calls: [(&str, &str, Handler, Guard); 7] = [
        (
            "POST",
            "ping",
            |cluster, call| reach(cluster, call).map(|_| json!({ "result": {} })),
            audit(),
        ),
        ("GET", "get-host-name", host_name, audit()),
        ("GET", "network-get-interfaces", interfaces, audit()),
        (
            "GET",
            "file-read",
            read_file,
            Guard::Custom(|cluster, call| may_use(cluster, call, &["VM.GuestAgent.FileRead"])),
        ),
        (
            "POST",
            "file-write",
            write_file,
            Guard::Custom(|cluster, call| may_use(cluster, call, &["VM.GuestAgent.FileWrite"])),
        ),
        ("POST", "exec", exec, unrestricted()),
        ("GET", "exec-status", exec_status, unrestricted()),
    ];
    for (method, name, handler, guard) in calls {
        routes
            .add(
                method,
                &format!("/nodes/{{node}}/qemu/{{vmid}}/agent/{name}"),
                handler,
            )
            .guard(guard)
            .without_quorum();
    }
}

fn may_use(cluster: &Cluster, call: &Call, narrow: &[&str]) -> Result<()> {
    let privileges = if cluster.is_pve8() {
        vec!["VM.Monitor"]
    } else {
        [narrow, &["VM.GuestAgent.Unrestricted"]].concat()
    };
    cluster.check_any(
        call,
        &format!("/vms/{}", call.required("vmid")?),
        &privileges,
    )
}

pub fn has_agent(guest: &Guest) -> bool {
    guest.get("agent").is_some_and(|agent| {
        AGENT
            .read(agent)
            .get("enabled")
            .is_some_and(|enabled| enabled == "1")
    })
}

fn reach(cluster: &Cluster, call: &Call) -> Result<Address> {
    let at = call.address(Kind::Qemu)?;
    let guest = cluster.guest(&at)?;
    refuse_if(
        guest.get("agent").is_none(),
        "No QEMU guest agent configured",
    )?;
    refuse_if(!guest.running, format!("VM {} is not running", at.vmid))?;
    let hangs = guest.system.agent_hung_in == Some(guest.booted_at);
    if !has_agent(guest) || hangs || guest.paused || !cluster.controls.agent_answers(guest) {
        call.delay(PING_TIMEOUT);
        return die("QEMU guest agent is not running");
    }
    Ok(at)
}

/// Reaches the agent with a command that holds `text`. The command is written as UTF-8, but its length is counted
/// in characters, so its end is cut off. The line feed can be spared; without more, the agent waits for ever.
fn send(cluster: &mut Cluster, call: &Call, command: &str, text: &str) -> Result<Address> {
    let at = reach(cluster, call)?;
    if text.len() - text.chars().count() <= 1 {
        return Ok(at);
    }
    if let Some(guest) = cluster.guests.get_mut(&at.vmid) {
        guest.system.agent_hung_in = Some(guest.booted_at);
    }
    die(format!(
        "VM {} qga command '{command}' failed - got timeout",
        at.vmid
    ))
}

/// The daemon cannot put a character beyond Latin-1 into its status line, and drops the connection.
fn agent_error(description: String) -> Error {
    if bytes_of(&description).is_err() {
        return Error::with_status(596, "Broken pipe");
    }
    Error::new(format!("Agent error: {description}"))
}

/// Perl hands bytes to its JSON encoder as if each were a Latin-1 character.
fn latin1(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

/// The reverse, which dies on a character that does not fit in a byte.
fn bytes_of(text: &str) -> Result<Vec<u8>> {
    text.chars()
        .map(|c| u8::try_from(c).or_else(|_| die("Wide character in subroutine entry")))
        .collect()
}

fn host_name(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let guest = cluster.guest(&reach(cluster, call)?)?;
    Ok(json!({ "result": { "host-name": guest.get("name").unwrap_or("localhost") } }))
}

fn interfaces(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let guest = cluster.guest(&reach(cluster, call)?)?;
    let describe = |interface: network::Interface| {
        let mut entry = json!({ "name": interface.name, "hardware-address": interface.mac });
        let addresses = interface.addresses.iter().map(|(address, prefix)| {
            let family = if address.is_ipv4() { "ipv4" } else { "ipv6" };
            json!({ "ip-address": address, "ip-address-type": family, "prefix": prefix })
        });
        if !interface.addresses.is_empty() {
            entry["ip-addresses"] = addresses.collect();
        }
        entry
    };
    Ok(
        json!({ "result": network::interfaces(cluster, guest).into_iter().map(describe).collect::<Value>() }),
    )
}

fn read_file(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let path = call.required("file")?;
    let at = send(cluster, call, "guest-file-open", path)?;
    let guest = cluster.guest(&at)?;
    let content = guest
        .system
        .read(path)
        .map_err(|why| agent_error(format!("failed to open file '{path}' (mode: 'r'): {why}")))?;
    let rest = content
        .get(call.number("offset")?.unwrap_or(0)..)
        .unwrap_or_default();
    let count = call.number("count")?.unwrap_or(MAX_READ).min(MAX_READ);
    let read = rest.get(..count).unwrap_or(rest);
    let text = if call.flag_or("decode", true) {
        latin1(read)
    } else {
        STANDARD.encode(read)
    };
    let mut reply = json!({ "content": text, "bytes-read": read.len() });
    if rest.len() >= count {
        reply["truncated"] = 1.into();
    }
    Ok(reply)
}

fn write_file(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (path, text) = (call.required("file")?, call.required("content")?);
    if text.chars().count() > MAX_WRITE {
        return Err(Error::param(
            "content",
            format!("value may only be {MAX_WRITE} characters long"),
        ));
    }
    let content = if call.flag_or("encode", true) {
        Ok(bytes_of(text)?)
    } else {
        STANDARD.decode(text.replace('\n', ""))
    };
    let at = send(cluster, call, "guest-file-open", path)?;
    cluster.edit(&at, |_, guest| {
        // The file is opened, and so emptied, before the agent looks at the content.
        let written = guest
            .system
            .write(path, content.clone().unwrap_or_default(), NEW_FILE_MODE);
        written.map_err(|why| {
            agent_error(format!("failed to open file '{path}' (mode: 'wb'): {why}"))
        })?;
        content
            .map(|_| Value::Null)
            .map_err(|_| agent_error("Base64 data contains invalid characters".to_owned()))
    })
}

fn exec(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let command: Vec<&str> = call.required("command")?.split('\0').collect();
    let input = bytes_of(call.get("input-data").unwrap_or_default())?;
    let at = send(cluster, call, "guest-exec", &command.concat())?;
    cluster.edit(&at, |_, guest| {
        let system = &mut guest.system;
        let Some(exit) = commands::run(system, &command, &input) else {
            let reason = format!(
                "Failed to execute child process “{}” (No such file or directory)",
                command[0]
            );
            return Err(agent_error(format!(
                "Guest agent command failed, error was '{reason}'"
            )));
        };
        let mut status = json!({ "exited": 1, "exitcode": exit.code });
        for (stream, data) in [("out", exit.out.as_slice()), ("err", exit.err.as_bytes())] {
            if !data.is_empty() {
                status[format!("{stream}-data")] = latin1(data).into();
                status[format!("{stream}-truncated")] = 0.into();
            }
        }
        system.last_pid += 1;
        system.processes.insert(system.last_pid, (status, false));
        Ok(json!({ "pid": system.last_pid }))
    })
}

/// The first answer is always that the command still runs, and its result is given only once.
fn exec_status(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let pid = call.number("pid")?.unwrap_or(0);
    cluster.edit(&reach(cluster, call)?, |_, guest| {
        match guest.system.processes.remove(&pid) {
            Some((status, true)) => Ok(status),
            Some((status, false)) => {
                guest.system.processes.insert(pid, (status, true));
                Ok(json!({ "exited": 0 }))
            }
            None => Err(agent_error(format!("PID {pid} does not exist"))),
        }
    })
}
