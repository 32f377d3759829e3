//! `proxmox_guest_file`

mod agent;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use pve::guest::{Found, Guest, Kind, Lookup};
use tfplugin::{
    Apply, Attr, Diagnostic, Diagnostics, Plan, Provider, Refresh, Resource, Schema, Value,
};

use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs};
use crate::proxmox::object::succession::Parent;
use agent::{Agent, Exit, MAX_CONTENT_BYTES};

const NEEDS: &str = "`VM.GuestAgent.Unrestricted` on `/vms/<vm_id>`, or for a file without owner and mode `VM.GuestAgent.FileRead` and `VM.GuestAgent.FileWrite`. On Proxmox 8 it needs `VM.Monitor`";

const REFRESH_PATIENCE: Duration = Duration::from_secs(5);
const OWNERSHIP: [&str; 3] = ["owner", "group", "mode"];

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    provider.resource(&["proxmox_guest_file"], GuestFile)
}

struct GuestFile;

fn fits(content: &Value) -> Result<(), String> {
    match content.text().len() {
        size if size > MAX_CONTENT_BYTES => Err(format!(
            "has {size} bytes, and the guest agent takes at most {MAX_CONTENT_BYTES}"
        )),
        _ => Ok(()),
    }
}

fn account(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc).matching(r"[A-Za-z0-9_][A-Za-z0-9_.@-]*\$?", "a name or a number")
}

async fn find(pve: &Proxmox, object: &Value) -> Result<Option<Found>> {
    let believed = Guest::parse(Kind::Qemu, &object["vm_id"].to_string())?;
    match pve.cluster.find_guest(&believed).await? {
        Lookup::Here(found) => Ok(Some(found)),
        Lookup::Gone => Ok(None),
        Lookup::OtherKind(other) => bail!("{other} has no guest agent; only a VM does"),
    }
}

fn agent<'a>(pve: &'a Proxmox, found: &'a Found, object: &Value) -> Agent<'a> {
    Agent {
        api: &pve.api,
        guest: &found.guest,
        patience: humantime::parse_duration(object["timeout"].text()).unwrap_or_default(),
    }
}

async fn exec_privilege(pve: &Proxmox) -> Result<&'static str> {
    Ok(if pve.cluster.release().await?.0 < 9 {
        "VM.Monitor"
    } else {
        "VM.GuestAgent.Unrestricted"
    })
}

/// `exit` is why `stat` did not run.
async fn commands_needed(
    pve: &Proxmox,
    agent: &Agent<'_>,
    exit: &Exit,
    why: &str,
) -> anyhow::Error {
    let guest = agent.guest;
    if let Exit::NoSuchProgram = exit {
        let detail = format!("{why}\n\n{}", agent.lacks("stat"));
        return Diagnostic::error(format!("A program is missing in {guest}"), detail)
            .at("path")
            .into();
    }
    let privilege = exec_privilege(pve)
        .await
        .unwrap_or("VM.GuestAgent.Unrestricted");
    let advice = pve
        .cluster
        .how_to_grant(&format!("/vms/{}", guest.vmid), &[privilege])
        .await;
    let detail = format!(
        "{why}\n\nCommands need {privilege}, and an agent that allows guest-exec. {advice}"
    );
    Diagnostic::error(format!("No commands may be run in {guest}"), detail)
        .at("path")
        .into()
}

/// The agent creates files that everyone may write, so the file is made safe before it has content.
async fn prepare(pve: &Proxmox, agent: &Agent<'_>, apply: &Apply) -> Result<()> {
    let (planned, path) = (&apply.planned, apply.planned["path"].text());
    match agent.run(&["stat", "-L", "-c", "%a", path]).await? {
        Exit::Success(_) => {
            let (owner, group) = (
                &planned["owner"],
                planned["group"].filled().map(|group| format!(":{group}")),
            );
            if !owner.is_null() || group.is_some() {
                agent
                    .must_run(&[
                        "chown",
                        &format!("{owner}{}", group.unwrap_or_default()),
                        path,
                    ])
                    .await?;
            }
            match planned["mode"].filled() {
                Some(mode) => agent.must_run(&["chmod", mode, path]).await,
                None => Ok(()),
            }
        }
        Exit::Failure(_) => {
            let mode =
                planned["mode"]
                    .filled()
                    .unwrap_or(if apply.config["content_wo"].is_null() {
                        "0644"
                    } else {
                        "0600"
                    });
            let [owner, group] =
                ["owner", "group"].map(|name| planned[name].filled().unwrap_or("root"));
            agent
                .must_run(&[
                    "install",
                    "-D",
                    "-m",
                    mode,
                    "-o",
                    owner,
                    "-g",
                    group,
                    "/dev/null",
                    path,
                ])
                .await
        }
        not_run if OWNERSHIP.iter().any(|name| !planned[*name].is_null()) => Err(commands_needed(
            pve,
            agent,
            &not_run,
            "Setting `owner`, `group` or `mode` takes a command.",
        )
        .await),
        _ if planned["allow_world_writable"].is_true()
            || agent.read(path, Duration::from_secs(45)).await?.is_some() =>
        {
            Ok(())
        }
        not_run => {
            let why = format!(
                "{path} does not exist, and the agent would create it writable by everyone. Create it in the image or with cloud-init, or set `allow_world_writable = true`."
            );
            Err(commands_needed(pve, agent, &not_run, &why).await)
        }
    }
}

async fn write(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let planned = &apply.planned;
    let found = find(pve, planned)
        .await?
        .with_context(|| format!("there is no VM {}", planned["vm_id"]))?;
    let touched = ["content", "content_wo_version", "smbios_uuid"]
        .iter()
        .chain(&OWNERSHIP)
        .any(|name| planned[*name] != apply.prior[*name]);
    if touched {
        let agent = agent(pve, &found, planned);
        let explain = |error: anyhow::Error| {
            let needs = format!(
                "writing {} needs {} to run, with its guest agent enabled and answering within `timeout`",
                planned["path"], found.guest
            );
            match error.downcast_ref().is_some_and(agent::is_out_of_reach) {
                true => error.context(needs),
                false => error,
            }
        };
        prepare(pve, &agent, apply).await.map_err(explain)?;
        agent
            .write(
                planned["path"].text(),
                apply.config["content_wo"].or(&planned["content"]).text(),
            )
            .await
            .map_err(|error| explain(error.into()))?;
    }
    apply.state = planned
        .clone()
        .with("id", format!("{}:{}", planned["vm_id"], planned["path"]))
        .with("smbios_uuid", found.smbios_uuid());
    Ok(())
}

/// Updates those of owner, group and mode that the state has.
async fn read_ownership(agent: &Agent<'_>, state: &mut Value) -> Result<()> {
    if OWNERSHIP.iter().all(|name| state[*name].is_null()) {
        return Ok(());
    }
    let Exit::Success(line) = agent
        .run(&[
            "stat",
            "-L",
            "-c",
            "%U %u %G %g %a %a",
            state["path"].text(),
        ])
        .await?
    else {
        return Ok(());
    };
    let words: Vec<&str> = line.split(' ').collect();
    for (name, spellings) in OWNERSHIP.iter().zip(words.chunks(2)) {
        if state[*name]
            .filled()
            .is_some_and(|stored| !spellings.contains(&stored))
        {
            state.set(name, spellings.first().copied());
        }
    }
    Ok(())
}

#[async_trait]
impl Resource<Proxmox> for GuestFile {
    fn schema(&self) -> Schema {
        Schema::new("A file in a running VM, kept through its guest agent: no SSH, no restart and no rebuild.", vec![
            Attr::string("id", "`<vm_id>:<path>`.").read_only(),
            Attr::int("vm_id", "The VM, on whichever node it is.").required().between(100, 999_999_999).replaces(),
            Attr::string("path", "The file's absolute path in the guest: ASCII, but for at most one Latin-1 character.").required().matching(r"(/|[A-Za-z]:[\\/])[^\x00\r\n]*[^/\\\x00\r\n]", "the absolute path of a file").validate(|path| agent::can_be_sent(path.text())).replaces(),
            Attr::string("content", "The content, at most 46080 bytes. An edit in the guest shows as a change.").validate(fits),
            Attr::string("content_wo", "The content, kept out of plan and state. It is written when `content_wo_version` changes.").write_only().validate(fits),
            Attr::int("content_wo_version", "Change it to write `content_wo` again."),
            account("owner", "The owner. Omitted, a file that exists keeps its own, and a new one is root's."),
            account("group", "The group, likewise."),
            Attr::string("mode", "The mode, in octal. Omitted, a file that exists keeps its own; a new one gets 0644, or 0600 for `content_wo`.")
                .matching("[0-7]{3,4}", "octal, such as 0640")
                .normalized(|mode| u32::from_str_radix(mode.text(), 8).ok().into()),
            Attr::bool("allow_world_writable", "Whether to create the file where no commands may be run. The agent then leaves it writable by everyone.").computed().default(false),
            Attr::bool("delete_on_destroy", "Whether a destroy removes the file, which takes a command.").computed().default(false),
            Attr::string("timeout", "How long to wait for the agent of a VM that has just started.")
                .computed()
                .default("5m")
                .validate(|timeout| humantime::parse_duration(timeout.text()).map(drop).map_err(|_| "must be a duration such as 90s or 5m".into())),
            Attr::string("smbios_uuid", "The UUID of the VM that has the file. A rebuilt VM has another, and gets the file again.").read_only(),
        ])
        .import_id("`<vm_id>:<path>`").identified_as("{vm_id}:{path}").needs(NEEDS)
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        if config["content"].is_null() == config["content_wo"].is_null() {
            diagnostics.error(
                "content",
                "One content is needed",
                "Set either `content` or `content_wo`.",
            );
        }
        if config["content_wo"].is_null() != config["content_wo_version"].is_null() {
            diagnostics.error(
                "content_wo_version",
                "Incomplete write-only content",
                "Set `content_wo` and `content_wo_version` together.",
            );
        }
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let (Some(pve), Some(vmid)) = (
            pve,
            plan.planned["vm_id"]
                .as_int()
                .and_then(|vmid| u32::try_from(vmid).ok()),
        ) else {
            return Ok(());
        };
        if Parent::Guest(vmid).is_made_anew() {
            // The VM is made anew in this run. Its privileges may come with its pool, so they wait.
            plan.planned.set("smbios_uuid", Value::Unknown);
        } else if plan.writes() {
            let exec = exec_privilege(pve).await?;
            let commands = OWNERSHIP.iter().any(|name| !plan.planned[*name].is_null())
                || plan.planned["delete_on_destroy"].is_true();
            let mut needs = Needs::default();
            for privilege in ["VM.GuestAgent.FileWrite", "VM.GuestAgent.FileRead"] {
                let any_of = if commands || exec == "VM.Monitor" {
                    vec![exec]
                } else {
                    vec![privilege, exec]
                };
                needs.add(
                    "vm_id",
                    Need::Privilege {
                        paths: vec![format!("/vms/{vmid}")],
                        any_of,
                    },
                );
            }
            pve.check(needs, &mut plan.diagnostics).await;
        }
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        write(pve, apply).await
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let mut state = refresh.prior.clone();
        let Some(found) = find(pve, &state).await?.filter(|found| {
            refresh.imported || Value::from(found.smbios_uuid()) == state["smbios_uuid"]
        }) else {
            return Ok(None);
        };
        // A stopped guest has not lost its files.
        if !refresh.imported && !pve.cluster.is_running(&found.guest).await? {
            return Ok(Some(state));
        }
        let agent = Agent {
            patience: Duration::ZERO,
            ..agent(pve, &found, &state)
        };
        let file = format!("{} in {}", state["path"], found.guest);
        match agent.read(state["path"].text(), REFRESH_PATIENCE).await {
            Ok(None) => return Ok(None),
            // An import cannot tell whether the content is a secret, and so takes none.
            Ok(Some(content)) if !state["content"].is_null() => state.set("content", content),
            Ok(Some(_)) => {}
            Err(error)
                if !refresh.imported && (agent::is_silent(&error) || error.is_uncertain()) =>
            {
                refresh.diagnostics.warn(
                    "",
                    format!("{file} was not checked"),
                    format!("{} keeps its stored state: {error}", state["path"]),
                );
                return Ok(Some(state));
            }
            Err(error) => return pve.read_or_keep(&file, Err(error.into()), refresh).await,
        }
        let read = read_ownership(&agent, &mut state).await;
        let read = read.map(|()| Some(state.with("smbios_uuid", found.smbios_uuid())));
        pve.read_or_keep(&file, read, refresh).await
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        write(pve, apply).await
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let prior = &apply.prior;
        if !prior["delete_on_destroy"].is_true() {
            return Ok(());
        }
        match find(pve, prior)
            .await?
            .filter(|found| Value::from(found.smbios_uuid()) == prior["smbios_uuid"])
        {
            Some(found) if pve.cluster.power(&found.guest).await?.running => {
                agent(pve, &found, prior)
                    .must_run(&["rm", "-f", prior["path"].text()])
                    .await
            }
            Some(found) => {
                apply.diagnostics.warn(
                    "",
                    format!("{} stays in {}", prior["path"], found.guest),
                    format!(
                        "{} is stopped, so {} was not removed.",
                        found.guest, prior["path"]
                    ),
                );
                Ok(())
            }
            None => Ok(()),
        }
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let (vmid, path) = id.split_once(':').context("the id has no path")?;
        agent::can_be_sent(path).map_err(|problem| anyhow!("the path {problem}"))?;
        Ok(Value::object([
            ("id", id.into()),
            ("vm_id", Guest::parse(Kind::Qemu, vmid)?.vmid.into()),
            ("path", path.into()),
        ]))
    }
}
