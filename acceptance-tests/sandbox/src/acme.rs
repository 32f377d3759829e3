//! `/cluster/acme/account`. No certificate authority is contacted: this answers in its place.

use crate::{
    cluster::{Cluster, now},
    error::{Error, Result, die},
    guest::checks::refuse_if,
    router::{Call, Guard, Handler, Routes},
    tasks::{Log, Task},
};
use serde_json::{Value, json};

/// The first is the default. These two have terms of service, and any other directory has none.
const DIRECTORIES: [(&str, &str); 2] = [
    (
        "Let's Encrypt V2",
        "https://acme-v02.api.letsencrypt.org/directory",
    ),
    (
        "Let's Encrypt V2 Staging",
        "https://acme-staging-v02.api.letsencrypt.org/directory",
    ),
];
const FOLDER: &str = "/etc/pve/priv/acme";

/// One file in [`FOLDER`], without its key.
#[derive(Clone)]
pub struct Account {
    contact: Vec<String>,
    created_at: String,
    status: &'static str,
    directory: String,
    location: String,
    tos: Option<String>,
}

pub fn routes(routes: &mut Routes) {
    const ALL: &str = "/cluster/acme/account";
    const ONE: &str = "/cluster/acme/account/{name}";
    routes.get("/cluster/acme/directories", |_, _| {
        Ok(DIRECTORIES
            .iter()
            .map(|(name, url)| json!({"name": name, "url": url}))
            .collect())
    });
    routes.get(ALL, list);
    let table: [(_, _, Handler); 4] = [
        ("POST", ALL, register),
        ("GET", ONE, read),
        ("PUT", ONE, update),
        ("DELETE", ONE, deactivate),
    ];
    for (method, path, handler) in table {
        let root_only = Guard::Custom(|_, _| Err(Error::forbidden("user != root@pam")));
        routes.add(method, path, handler).guard(root_only);
    }
}

/// Leaves out the files whose names are no configuration ID, and so the deactivated accounts.
fn list(cluster: &mut Cluster, _: &Call) -> Result<Value> {
    let names = cluster
        .acme_accounts
        .keys()
        .filter(|name| !name.starts_with('_'));
    Ok(names.map(|name| json!({ "name": name })).collect())
}

fn about(name: &str, problem: &str) -> String {
    format!("ACME account config file '{name}' {problem}.")
}

fn existing<'a>(cluster: &'a Cluster, call: &Call) -> Result<&'a Account> {
    let name = call.required("name")?;
    let found = cluster.acme_accounts.get(name);
    found.ok_or_else(|| Error::param("name", about(name, "does not exist")))
}

fn read(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let account = existing(cluster, call)?;
    Ok(json!({
        "account": {"contact": account.contact, "createdAt": account.created_at, "status": account.status},
        "directory": account.directory, "location": account.location, "tos": account.tos,
    }))
}

fn contact(call: &Call) -> Vec<String> {
    let addresses = call.list("contact").into_iter();
    addresses
        .map(|address| format!("mailto:{address}"))
        .collect()
}

fn task(call: &Call, kind: &str, name: &str) -> Task {
    Task::new(call.node(), kind, "").locking_shared(format!("acme-{name}"))
}

fn register(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    call.required("contact")?;
    for (key, other) in [("eab-kid", "eab-hmac-key"), ("eab-hmac-key", "eab-kid")] {
        if call.has(key) && !call.has(other) {
            return Err(Error::param(
                other,
                format!("missing property required by '{key}'"),
            ));
        }
    }
    let name = call.get("name").unwrap_or("default").to_owned();
    if cluster.acme_accounts.contains_key(&name) {
        return Err(Error::param("name", about(&name, "already exists")));
    }
    let directory = call.get("directory").unwrap_or(DIRECTORIES[0].1);
    let origin = Vec::from_iter(directory.split('/').take(3)).join("/");
    let account = Account {
        contact: contact(call),
        created_at: timestamp(now()),
        status: "valid",
        directory: directory.to_owned(),
        location: format!("{origin}/acme/acct/{}", rand::random::<u32>()),
        tos: call.text("tos_url"),
    };
    let task = task(call, "acmeregister", &name).on_end(move |cluster, log| {
        refuse_if(cluster.acme_accounts.contains_key(&name), about(&name, "already exists"))?;
        log.line("Generating ACME account key..");
        log.line("Registering ACME account..");
        refuse_if(
            account.tos.is_none() && DIRECTORIES.iter().any(|(_, url)| *url == account.directory),
            format!("Registration failed: Error: POST to {origin}/acme/new-acct\nmust agree to terms of service"),
        )?;
        log.line(format!("Registration successful, account URL: '{}'", account.location));
        cluster.acme_accounts.insert(name, account);
        Ok(())
    });
    task.spawn(cluster, call)
}

/// Starts a task that takes the account's file, and writes it under the name that `edit` returns.
fn change(
    cluster: &mut Cluster,
    call: &Call,
    kind: &str,
    edit: impl FnOnce(&Cluster, &mut Log, String, &mut Account) -> String + Send + 'static,
) -> Result<Value> {
    existing(cluster, call)?;
    let name = call.required("name")?.to_owned();
    let task = task(call, kind, &name).on_end(move |cluster, log| {
        let Some(mut account) = cluster.acme_accounts.remove(&name) else {
            return die(about(&name, "does not exist"));
        };
        let name = edit(cluster, log, name, &mut account);
        cluster.acme_accounts.insert(name, account);
        Ok(())
    });
    task.spawn(cluster, call)
}

/// Without an address this only asks the authority again, so the contact cannot be cleared.
fn update(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let contact = contact(call);
    let kind = if contact.is_empty() {
        "acmerefresh"
    } else {
        "acmeupdate"
    };
    change(cluster, call, kind, |_, _, name, account| {
        if !contact.is_empty() {
            account.contact = contact;
        }
        name
    })
}

fn deactivate(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    change(
        cluster,
        call,
        "acmedeactivate",
        |cluster, log, name, account| {
            account.status = "deactivated";
            let mut slots = (0..=100).map(|slot| format!("_deactivated_{name}_{slot}"));
            let Some(free) = slots.find(|slot| !cluster.acme_accounts.contains_key(slot)) else {
                log.line(format!("No free slot to rename deactivated account file '{FOLDER}/{name}', leaving in place"));
                return name;
            };
            log.line(format!(
                "Renaming account file from '{FOLDER}/{name}' to '{FOLDER}/{free}'"
            ));
            free
        },
    )
}

/// RFC 3339, from seconds since the epoch.
fn timestamp(seconds: u64) -> String {
    let (mut year, mut month, mut day) = (1970, 1, seconds / 86_400);
    loop {
        let length = match month {
            2 if year % 4 == 0 && (year % 100 != 0 || year % 400 == 0) => 29,
            2 => 28,
            4 | 6 | 9 | 11 => 30,
            _ => 31,
        };
        if day < length {
            break;
        }
        (year, month, day) = (year + month / 12, month % 12 + 1, day - length);
    }
    let (hour, minute, second) = (seconds / 3600 % 24, seconds / 60 % 60, seconds % 60);
    format!(
        "{year}-{month:02}-{:02}T{hour:02}:{minute:02}:{second:02}Z",
        day + 1
    )
}
