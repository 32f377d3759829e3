//! `initialization`: cloud-init. The guest reads all of it at boot only.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use pve::api::Options;
use tfplugin::{Attr, Value};

use super::disk::{BUSES, datastore_id, file_format};
use super::{file_id, text};
use crate::proxmox::guest::common::{address_families, lines, one_line_each, public_keys};
use crate::proxmox::guest::settings::{Change, Declare, Slot};
use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::text::one_line;
use crate::proxmox::types::vm::drive::{Use, holds};

/// What Proxmox shows in place of a password.
pub const MASKED_PASSWORD: &str = "**********";

const FOR_THE_DRIVE: &str = "both `VM.Config.Cloudinit` and `VM.Config.CDROM`, for the drive";

/// All that Proxmox's `urlencoded` format does not allow bare.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~');

fn user_account() -> Attr {
    Attr::block("user_account", "The default user. Ignored by the guest if `user_data_file_id` is set.", vec![
        text("username", "The user's name.").validate(one_line).normalized(trimmed_text).key("ciuser").unencoded().codec(|name| name.into(), |name| trimmed_text(name).to_string()),
        text("password", "The user's password, or its hash. The state holds a mask in its place.").sensitive().key("cipassword").foreseeable(false),
        Attr::string("password_wo", "The password, kept out of plan and state. It is sent when `password_wo_version` changes.").write_only().conflicts_with("password"),
        Attr::int("password_wo_version", "Change it to send `password_wo` again.").costs("restarts a running guest"),
        public_keys()
            .key("sshkeys")
            .codec(
                |encoded| Value::list(lines(&percent_decode_str(encoded).decode_utf8_lossy())),
                |keys| utf8_percent_encode(&Vec::from_iter(one_line_each(keys).strings()).join("\n"), ESCAPED).to_string(),
            ),
    ])
}

fn is_address(value: &Value) -> Result<(), String> {
    value
        .text()
        .trim()
        .parse::<std::net::IpAddr>()
        .map(drop)
        .map_err(|_| "must be an IP address".into())
}

fn snippet(name: &'static str, part: &'static str, doc: &'static str) -> Attr {
    file_id(name, doc)
        .computed()
        .key("cicustom")
        .property(part)
        .names_a_file()
        .absent("")
        .sticky(false)
}

pub fn attributes() -> Vec<Attr> {
    let initialization = Attr::block(
        "initialization",
        "Cloud-init. The guest reads it at boot, so a change needs a restart. Adding or removing its drive needs `VM.Config.Cloudinit` and `VM.Config.CDROM`.",
        vec![
            Attr::string(
                "interface",
                "The slot of the cloud-init drive; that of the VM's present one, else `ide2`.",
            )
            .default("ide2")
            .matching(BUSES, "a slot such as ide2")
            .also_needs(FOR_THE_DRIVE),
            datastore_id("The storage for the cloud-init drive.").also_needs(FOR_THE_DRIVE),
            file_format().also_needs(FOR_THE_DRIVE),
            Attr::string("type", "The data source's format.")
                .computed()
                .one_of(&["configdrive2", "nocloud", "opennebula"])
                .key("citype")
                .foreseeable(true)
                .absent(""),
            Attr::bool(
                "upgrade",
                "Whether packages are upgraded at the first boot.",
            )
            .computed()
            .key("ciupgrade")
            .foreseeable(true)
            .absent(true),
            snippet(
                "user_data_file_id",
                "user",
                "A snippet that replaces all generated user data, the host name and keys included.",
            ),
            snippet("vendor_data_file_id", "vendor", "A snippet of vendor data."),
            snippet(
                "network_data_file_id",
                "network",
                "A snippet that replaces the generated network configuration.",
            ),
            snippet("meta_data_file_id", "meta", "A snippet of meta data."),
            Attr::block(
                "dns",
                "Name resolution; the node's own if omitted.",
                vec![
                    text("domain", "The search domains, separated by spaces.")
                        .normalized(trimmed_text)
                        .validate(one_line)
                        .key("searchdomain")
                        .unencoded()
                        .codec(
                            |names| names.into(),
                            |names| trimmed_text(names).to_string(),
                        ),
                    Attr::strings("servers", "The name servers.")
                        .validate(is_address)
                        .normalized(one_line_each)
                        .key("nameserver")
                        .separator(" "),
                ],
            ),
            Attr::blocks(
                "ip_config",
                "The addresses of one network device; the first is for `net0`.",
                address_families(is_address),
            )
            .count(0, 32)
            .slot(Slot::Indexed("ipconfig")),
            user_account(),
        ],
    );
    vec![
        initialization
            .slot(Slot::Named {
                field: "interface",
                holds: |key, value| holds(key, value) == Some(Use::CloudInit),
            })
            .needs(&["VM.Config.Cloudinit", "VM.Config.Network"])
            .restarts(),
    ]
}

/// Whether the change gives the guest a new instance id, so that it runs its first-boot steps
/// again. The id is a digest of the user and network data, unless a snippet of meta data gives it.
pub fn runs_cloud_init_again(change: &Change, options: &Options) -> bool {
    let custom = options.properties("cicustom");
    let touches = |words: &[&str]| change.name.split('.').any(|step| words.contains(&step));
    let user = change.name == "name" || touches(&["user_account", "upgrade", "domain"]);
    let network = touches(&["dns", "ip_config", "mac_address"]);
    let digested = touches(&["user_data_file_id", "network_data_file_id"])
        || (user && custom.get("user").is_none())
        || (network && custom.get("network").is_none());
    touches(&["meta_data_file_id"]) || (digested && custom.get("meta").is_none())
}
