//! Files, downloads and seeds, and the SSH that carries snippets, against a real `sshd`.
//!
//! No scenario lets a route fall back to port 22, where the developer's own server may listen:
//! each gives the port in a `node` block, leaves the user to `~/.ssh/config`, or goes through
//! a proxy of its own.

mod checks;
mod cloud_config;
mod downloads;
mod guests;
mod holders;
mod host_keys;
mod logins;
mod losses;
mod migration;
mod network;
mod routes;
mod seeds;
mod snippets;
mod strangers;
mod titles;
mod uploads;

use std::io::{Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use pve_sandbox::Sandbox;

const FILE: &str = "proxmox_virtual_environment_file";

/// A file resource on `pve1`'s storage `local`.
fn file(label: &str, body: &str) -> String {
    format!(
        "resource \"{FILE}\" \"{label}\" {{\nnode_name = \"pve1\"\ndatastore_id = \"local\"\n{body}\n}}\n"
    )
}

/// `<label>.yaml`, holding its label.
fn snippet(label: &str, extra: &str) -> String {
    file(
        label,
        &format!("{extra}\nsource_raw {{\nfile_name = \"{label}.yaml\"\ndata = \"{label}\"\n}}"),
    )
}

fn address(label: &str) -> String {
    format!("{FILE}.{label}")
}

/// A provider block under `alias`, and a snippet of that name which goes through it.
fn snippet_through(alias: &str, ssh: &str) -> String {
    format!("provider \"proxmox\" {{\nalias = \"{alias}\"\nssh {{\n{ssh}\n}}\n}}\n")
        + &snippet(alias, &format!("provider = proxmox.{alias}"))
}

/// The bytes at a path inside the storage `local`.
#[track_caller]
fn stored(pve: &Sandbox, path: &str) -> Vec<u8> {
    std::fs::read(pve.storage_path("local").join(path))
        .unwrap_or_else(|error| panic!("{path}: {error}"))
}

/// Every name in a directory of the storage `local`, hidden ones too, in order.
fn listed(pve: &Sandbox, directory: &str) -> Vec<String> {
    let entries = std::fs::read_dir(pve.storage_path("local").join(directory))
        .into_iter()
        .flatten();
    let mut names: Vec<_> = entries
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// Puts a file in the storage `local` behind the provider's back.
fn plant(pve: &Sandbox, path: &str, content: impl AsRef<[u8]>) {
    write(&pve.storage_path("local").join(path), content);
}

fn write(path: &Path, content: impl AsRef<[u8]>) {
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(path, content).unwrap();
}

/// Lets any user reach the storages' snippets, whose directories get `mode`.
fn open_snippets(pve: &Sandbox, mode: u32) {
    for storage in ["local", "shared"] {
        let directory = pve.storage_path(storage).join("snippets");
        std::fs::create_dir_all(&directory).unwrap();
        for path in directory
            .ancestors()
            .take_while(|path| *path != std::env::temp_dir())
        {
            let mode = if path == directory { mode } else { 0o755 };
            std::fs::set_permissions(path, std::fs::Permissions::from_mode(mode)).unwrap();
        }
    }
}

fn count(pve: &Sandbox, method: &str, path: &str) -> usize {
    pve.requests()
        .iter()
        .filter(|request| request.is(method, path))
        .count()
}

fn writes(pve: &Sandbox) -> usize {
    pve.requests()
        .iter()
        .filter(|request| request.is_write())
        .count()
}

/// The URL of a server that sends `reply` as it is, and then hangs up or, if it `stalls`, waits.
fn raw_server(reply: Vec<u8>, stalls: bool) -> String {
    raw_server_in_turn(vec![reply], stalls)
}

/// Likewise, with a reply for each connection; the last one repeats.
fn raw_server_in_turn(replies: Vec<Vec<u8>>, stalls: bool) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/file", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for (turn, mut stream) in listener.incoming().flatten().enumerate() {
            let _ = stream.read(&mut [0; 4096]);
            let _ = stream.write_all(&replies[turn.min(replies.len() - 1)]);
            if stalls {
                let _ = stream.read(&mut [0]);
            }
        }
    });
    url
}

/// Promises 4 MiB and sends 3.
fn unfinished_reply() -> Vec<u8> {
    [
        format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", 4 << 20).into_bytes(),
        vec![b'x'; 3 << 20],
    ]
    .concat()
}
