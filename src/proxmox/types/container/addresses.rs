//! The addresses of a running container.

use std::time::Duration;

use pve::api::{self, Fields, Request};
use pve::guest::Found;
use serde_json::Value as Json;
use tfplugin::{Diagnostics, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::guest::awaited::Awaited;
use crate::proxmox::guest::{Moment, timeout};

/// Each attribute, and Proxmox's name for its family.
pub const FAMILIES: [(&str, &str); 2] = [("ipv4", "inet"), ("ipv6", "inet6")];

/// How long a start waits for any address, unless `wait_for_ip` asks for one.
const USUAL_PATIENCE: Duration = Duration::from_secs(10);

/// Older releases give one address of each family, with its prefix length, and no list.
fn addresses(interface: &Json, family: &str) -> Vec<String> {
    let listed = interface["ip-addresses"]
        .rows()
        .iter()
        .filter(|address| address.text("ip-address-type") == family);
    let single = interface[family]
        .as_str()
        .and_then(|address| address.split('/').next());
    listed
        .map(|address| address.text("ip-address"))
        .chain(single.map(str::to_owned))
        .collect()
}

fn is_ready(interfaces: &Json, wait: &Awaited) -> bool {
    wait.is_met(interfaces.rows().iter().flat_map(|interface| {
        let all = FAMILIES
            .iter()
            .flat_map(|(_, family)| addresses(interface, family));
        all.map(|address| (interface.text("name"), address))
    }))
}

/// Fills in `ipv4` and `ipv6`. A running container that cannot be asked keeps those in `state`.
pub async fn read(
    pve: &Proxmox,
    found: &Found,
    moment: Moment,
    state: &mut Value,
    diagnostics: &mut Diagnostics,
) {
    let wait = Awaited::of(&state["wait_for_ip"][0]);
    // At its default, it gives way to `timeout_start`, which has the same.
    let own_timeout = wait.timeout.filter(|it| it.as_secs() != 300);
    let insists = wait.is_particular() || own_timeout.is_some();
    let patience = match moment {
        Moment::JustStarted if insists => {
            own_timeout.unwrap_or(timeout(state, "timeout_start", 300))
        }
        Moment::JustStarted => USUAL_PATIENCE,
        _ => Duration::ZERO,
    };
    let asks =
        moment != Moment::Stopped && found.options.iter().any(|(key, _)| key.starts_with("net"));
    let mut interfaces = Json::Null;
    if asks {
        let request = Request::get(found.guest.path(&["interfaces"])).may_be_null();
        let is_over = |seen: &api::Result<Json>| {
            match seen {
                Ok(reply) => interfaces.clone_from(reply),
                Err(error) => tracing::warn!("{error}"),
            }
            is_ready(&interfaces, &wait)
        };
        // Ctrl-C ends the wait and no more: the container itself is complete.
        drop(
            pve.api
                .wait_until(patience, |_| pve.api.send(request.clone()), is_over)
                .await,
        );
    }
    for (name, family) in FAMILIES {
        if asks && interfaces.is_null() && moment == Moment::Running && !state[name].is_null() {
            continue;
        }
        let outer = interfaces
            .rows()
            .iter()
            .filter(|interface| interface.text("name") != "lo");
        let firsts = outer.filter_map(|interface| {
            Some((
                interface.text("name"),
                addresses(interface, family).first()?.into(),
            ))
        });
        state.set(name, Value::object(firsts));
    }
    if insists && moment == Moment::JustStarted && !is_ready(&interfaces, &wait) {
        let detail = format!(
            "{} runs, but got no such address within {}. See its `ip_config`, and that `operating_system.type` names its distribution.",
            found.guest.title(),
            humantime::format_duration(patience)
        );
        diagnostics.warn("wait_for_ip", "The container has no address yet", detail);
    }
}
