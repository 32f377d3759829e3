//! The addresses of a running container.

use std::time::Duration;

use pve::api::{self, Fields, Request};
use pve::guest::Found;
use serde_json::Value as Json;
use tfplugin::{Diagnostics, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::guest::{Moment, is_routable, timeout};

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

fn is_ready(interfaces: &Json, wait: &Value) -> bool {
    let has = |family: &str| {
        interfaces
            .rows()
            .iter()
            .flat_map(|interface| addresses(interface, family))
            .any(|address| is_routable(&address))
    };
    FAMILIES.iter().any(|(_, family)| has(family))
        && FAMILIES
            .iter()
            .all(|(name, family)| !wait[*name].is_true() || has(family))
}

/// Fills in `ipv4` and `ipv6`. A running container that cannot be asked keeps those in `state`.
pub async fn read(
    pve: &Proxmox,
    found: &Found,
    moment: Moment,
    state: &mut Value,
    diagnostics: &mut Diagnostics,
) {
    let wait = state["wait_for_ip"][0].clone();
    let insists = FAMILIES.iter().any(|(name, _)| wait[*name].is_true());
    let patience = match moment {
        Moment::JustStarted if insists => timeout(state, "timeout_start", 300),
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
