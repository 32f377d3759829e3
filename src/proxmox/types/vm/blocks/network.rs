//! `network_device`

use pve::api::{self, Options};
use pve::ids::PropertyString;
use tfplugin::{Attr, Nesting};

use super::{amount, flag, hotplugs, text};
use crate::proxmox::guest::common::{sent_mac, usual_mac};
use crate::proxmox::guest::settings::{Declare, Slot};
use crate::proxmox::object::binding::Bind;

const MODELS: &[&str] = &[
    "e1000",
    "e1000-82540em",
    "e1000-82544gc",
    "e1000-82545em",
    "e1000e",
    "i82551",
    "i82557b",
    "i82559er",
    "ne2k_isa",
    "ne2k_pci",
    "pcnet",
    "rtl8139",
    "virtio",
    "vmxnet3",
];

/// Proxmox prints `virtio=BC:24:…`, and also takes `model=` and `macaddr=`.
fn model_and_mac(device: &PropertyString) -> (Option<&str>, Option<&str>) {
    match device
        .parts()
        .find(|(key, _)| key.is_some_and(|key| MODELS.contains(&key)))
    {
        Some((model, mac)) => (model, Some(mac)),
        None => (device.head("model"), device.get("macaddr")),
    }
}

fn write_identity(
    options: &mut Options,
    slot: &str,
    model: Option<&str>,
    mac: Option<&str>,
) -> api::Result<()> {
    options.edit(slot, |device| {
        let before = device.clone();
        let (old_model, old_mac) = model_and_mac(&before);
        MODELS
            .iter()
            .try_for_each(|model| device.set(model, None))?;
        device.set_head("model", model.or(old_model))?;
        device.set("macaddr", mac.or(old_mac))
    })
}

pub fn attributes() -> Vec<Attr> {
    let devices = Attr::records(
        "network_device",
        Nesting::List,
        "The network devices: the first is `net0`. Omitted, the VM keeps those it has; `[]` removes them all.",
        vec![
            Attr::bool(
                "enabled",
                "Whether the device exists. `false` keeps the numbers of those after it.",
            )
            .default(true)
            .observed()
            .enforced_when(|_| true),
            Attr::string("model", "The emulated card.")
                .default("virtio")
                .one_of(MODELS)
                .custom(
                    |options, slot| model_and_mac(&options.properties(slot)).0.into(),
                    |options, slot, model| {
                        write_identity(options, slot, model.filled().or(Some("virtio")), None)
                    },
                ),
            Attr::string("mac_address", "The MAC address; a random one unless set.")
                .computed()
                .matching(
                    r"\s*[[:xdigit:]]{2}([:-][[:xdigit:]]{2}){5}\s*",
                    "a MAC address such as BC:24:11:00:00:01",
                )
                .normalized(usual_mac)
                .custom(
                    |options, slot| model_and_mac(&options.properties(slot)).1.into(),
                    |options, slot, mac| {
                        write_identity(options, slot, None, sent_mac(mac).filled())
                    },
                ),
            Attr::string("bridge", "The bridge or SDN network to connect to.")
                .default("vmbr0")
                .property("bridge")
                .absent("")
                .restarts_when(|edit| {
                    (edit.from.is_empty() || edit.to.is_empty())
                        && !hotplugs(edit.options, "network")
                }),
            amount("vlan_id", "The VLAN tag; none if 0.")
                .between(0, 4094)
                .property("tag")
                .live(),
            text("trunks", "The VLANs to pass, such as `10;20-29`.")
                .matching(r"\d+(-\d+)?(;\d+(-\d+)?)*", "VLANs separated by `;`")
                .property("trunks")
                .live(),
            flag("firewall", "Whether Proxmox's firewall filters the device.")
                .property("firewall")
                .live(),
            flag("disconnected", "Whether the cable is pulled.")
                .property("link_down")
                .live(),
            Attr::float("rate_limit", "Megabytes per second; no limit if 0.")
                .default(0)
                .at_least(0)
                .property("rate")
                .live(),
            amount("mtu", "The MTU of a VirtIO device; 1 takes the bridge's.")
                .between(0, 65520)
                .property("mtu"),
            amount("queues", "The number of packet queues.")
                .between(0, 64)
                .property("queues"),
        ],
    );
    vec![
        devices
            .computed()
            .slot(Slot::Indexed("net"))
            .toggled_by("enabled")
            .needs(&["VM.Config.Network"])
            .restarts_when(|edit| !hotplugs(edit.options, "network")),
    ]
}
