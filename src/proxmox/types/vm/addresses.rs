//! The addresses that the guest agent reports.

use std::time::Duration;

use pve::api::{self, Fields, Phrase, Request};
use pve::guest::Found;
use serde_json::Value as Json;
use tfplugin::{Diagnostics, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::guest::awaited::Awaited;
use crate::proxmox::guest::{Moment, has_agent};

pub const ADDRESS_ATTRIBUTES: [&str; 4] = [
    "ipv4_addresses",
    "ipv6_addresses",
    "network_interface_names",
    "mac_addresses",
];

/// A silent agent keeps Proxmox busy for 3 s; one that runs answers at once.
const REFRESH_PATIENCE: Duration = Duration::from_secs(2);

/// Fills in the four parallel lists. A running guest that does not answer keeps those in `state`.
pub async fn read(
    pve: &Proxmox,
    found: &Found,
    moment: Moment,
    state: &mut Value,
    diagnostics: &mut Diagnostics,
) {
    let agent = state["agent"][0].clone();
    let wait = &agent["wait_for_ip"][0];
    let asks =
        moment != Moment::Stopped && has_agent(&found.options) && !wait["disabled"].is_true();
    let patience = match moment {
        Moment::JustStarted => {
            let timeout = wait["timeout"].filled().or(agent["timeout"].filled());
            humantime::parse_duration(timeout.unwrap_or("15m")).unwrap_or_default()
        }
        _ => Duration::ZERO,
    };
    let outcome = if asks {
        Some(ask(pve, found, wait, patience).await)
    } else {
        None
    };
    let knows_some =
        moment == Moment::Running && !state["network_interface_names"].items().is_empty();
    match &outcome {
        Some(Ok(interfaces)) if is_ready(interfaces, wait) || !knows_some => {
            store(interfaces, state)
        }
        Some(_) if knows_some => {}
        _ => {
            ADDRESS_ATTRIBUTES
                .iter()
                .for_each(|name| state.set(name, Value::List(Vec::new())));
            let devices = state["network_device"]
                .items()
                .iter()
                .map(|device| device["mac_address"].text().to_uppercase());
            state.set("mac_addresses", Value::list(devices.collect::<Vec<_>>()));
        }
    }
    let guest = &found.guest;
    match outcome {
        Some(Err(error)) if error.is_forbidden() => {
            let privilege = if error.is(Phrase::AgentNeedsMonitor) {
                "VM.Monitor"
            } else {
                "VM.GuestAgent.Audit"
            };
            let advice = pve
                .cluster
                .how_to_grant(&format!("/vms/{}", guest.vmid), &[privilege])
                .await;
            diagnostics.warn(
                "agent",
                "The guest agent may not be asked",
                format!("The addresses of {guest} need {privilege}. {advice}"),
            );
        }
        Some(outcome)
            if moment == Moment::JustStarted
                && !outcome
                    .as_ref()
                    .is_ok_and(|interfaces| is_ready(interfaces, wait)) =>
        {
            let cause = outcome.map_or_else(
                |error| error.to_string(),
                |_| "it answers, but without such an address".into(),
            );
            let detail = format!(
                "{guest} runs, but its guest agent reported no address within `agent.timeout` ({}): {cause}.\n\n\
                 Install and start qemu-guest-agent in the guest, or set `agent.enabled = false`.",
                humantime::format_duration(patience)
            );
            diagnostics.warn("agent", "No address from the guest agent", detail);
        }
        _ => {}
    }
}

/// The first answer that has the wanted addresses, or else the last one.
async fn ask(pve: &Proxmox, found: &Found, wait: &Value, patience: Duration) -> api::Result<Json> {
    let look = |left: Duration| async move {
        let request = Request::get(found.guest.path(&["agent", "network-get-interfaces"]))
            .once()
            .timeout(left.clamp(REFRESH_PATIENCE, Duration::from_secs(10)));
        match &pve.api.send(request).await?["result"] {
            interfaces @ Json::Array(_) => Ok(interfaces.clone()),
            _ => Err(api::Error::Unusable(
                "the agent listed no interfaces".into(),
            )),
        }
    };
    let is_over = |seen: &api::Result<Json>| match seen {
        Ok(interfaces) => is_ready(interfaces, wait),
        Err(error) => error.is_forbidden(),
    };
    // Ctrl-C ends the wait and no more: the VM itself is complete.
    pve.api.wait_until(patience, look, is_over).await.last
}

fn addresses<'a>(interface: &'a Json, family: &'a str) -> impl Iterator<Item = String> + 'a {
    let all = interface["ip-addresses"].rows().iter();
    all.filter(move |address| address.text("ip-address-type") == family)
        .map(|address| address.text("ip-address"))
}

fn is_ready(interfaces: &Json, wait: &Value) -> bool {
    Awaited::of(wait).is_met(interfaces.rows().iter().flat_map(|interface| {
        let all = addresses(interface, "ipv4").chain(addresses(interface, "ipv6"));
        all.map(|address| (interface.text("name"), address))
    }))
}

fn store(interfaces: &Json, state: &mut Value) {
    let each = |read: fn(&Json) -> Value| Value::list(interfaces.rows().iter().map(read));
    state.set(
        "ipv4_addresses",
        each(|interface| Value::list(addresses(interface, "ipv4"))),
    );
    state.set(
        "ipv6_addresses",
        each(|interface| Value::list(addresses(interface, "ipv6"))),
    );
    state.set(
        "mac_addresses",
        each(|interface| interface.text("hardware-address").to_uppercase().into()),
    );
    state.set(
        "network_interface_names",
        each(|interface| interface.text("name").into()),
    );
}

/// `device` is the option of a network device.
pub fn on_device(state: &Value, device: &str, family: &str) -> Vec<String> {
    let (device, lists) = (
        device.to_uppercase(),
        &state[&*format!("{family}_addresses")],
    );
    let interfaces = state["mac_addresses"].items().iter().zip(lists.items());
    let own = interfaces.filter(|(mac, _)| mac.filled().is_some_and(|it| device.contains(it)));
    own.flat_map(|(_, list)| list.strings().map(Into::into))
        .collect()
}
